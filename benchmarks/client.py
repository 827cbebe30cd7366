"""A plain HTTP client, for requests that the load generator does not make."""

import http.client
import json
import time
from typing import Any

from processes import Fault


class Client:
    """One connection."""

    def __init__(self, address: str, headers: dict[str, str]) -> None:
        self.connection = http.client.HTTPConnection(address, timeout=40)
        self.headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"} | headers

    def __enter__(self) -> "Client":
        self.connection.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def send(self, path: str, body: object = None, headers: dict[str, str] | None = None) -> None:
        """Sends a POST, or without a body a GET."""
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.connection.request(method, path, data, self.headers | (headers or {}))

    def receive(self) -> tuple[int, Any]:
        """The status, with the body or the last event of a stream."""
        response = self.connection.getresponse()
        body = response.read()
        if session := response.getheader("mcp-session-id"):
            self.headers["mcp-session-id"] = session
        if "event-stream" in response.getheader("content-type", ""):
            body = body.rpartition(b"data:")[2].splitlines()[0]
        return response.status, json.loads(body or "null")

    def ask(self, path: str, body: object = None, headers: dict[str, str] | None = None, status: int = 200) -> Any:
        self.send(path, body, headers)
        got, answer = self.receive()
        if got != status:
            raise Fault(f"{path} answered {got}, not {status}: {answer}")
        return answer

    def finish_task(self, call: dict[str, object], ttl_ms: int) -> None:
        path = f"/tasks/{self.ask('/tool', call | {'task': {'ttl_ms': ttl_ms}}, status=202)['task']['id']}"
        while (answer := self.ask(path))["task"]["status"] == "working":
            time.sleep(0.005)
        if "result" not in answer:
            raise Fault(f"a task failed: {answer}")


def probe(tool: str, *steps: object) -> dict[str, object]:
    """The body with which `POST /tool` makes `tests/guests/probe` take these steps."""
    return {"name": tool, "arguments": {"steps": steps}}
