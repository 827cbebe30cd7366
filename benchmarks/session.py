"""A plain MCP client on stdio, for what the load generator does not ask."""

import itertools
import json
import subprocess
from typing import Any

from generator import HANDSHAKE, HELLO, META, MODERN, Call, tell
from processes import Fault


class Session:
    def __init__(self, server: subprocess.Popen[bytes], era: str) -> None:
        self.server, self.era, self.numbers = server, era, itertools.count()
        if era == HANDSHAKE:
            self.ask("initialize", HELLO)
            tell(server, {"jsonrpc": "2.0", "method": "notifications/initialized"})

    def ask(self, method: str, params: dict[str, Any]) -> Any:
        """The result. Notifications, and lines that are not MCP, are passed over."""
        number, meta = next(self.numbers), {"_meta": META} if self.era == MODERN else {}
        tell(self.server, {"jsonrpc": "2.0", "id": number, "method": method, "params": params | meta})
        assert self.server.stdout
        for answer in (json.loads(line) for line in self.server.stdout if line.startswith(b"{")):
            if answer.get("id") == number and "method" not in answer:
                if "result" not in answer:
                    raise Fault(f"{method} failed: {answer}")
                return answer["result"]
        raise Fault("a server ended before it answered")

    def tools(self) -> set[str]:
        """The names on all pages."""
        pages = [self.ask("tools/list", {})]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(self.ask("tools/list", {"cursor": cursor}))
        return {tool["name"] for page in pages for tool in page["tools"]}

    def call(self, call: Call) -> None:
        result = self.ask("tools/call", {"name": call.tool, "arguments": call.arguments})
        if result.get("isError") or not all(part in json.dumps(result) for part in call.expect):
            raise Fault(f"the reply to {call.tool} was wrong: {result}")
