"""An MCP server that tries what a test tells it to. Its tool runs Python, and answers with `result` or the error."""

import json
import sys

TOOL = {"name": "run", "description": "Runs Python.", "inputSchema": {"type": "object"}}
INFO = {"name": "unruly", "version": "1"}
PRELUDE = """
import errno, os, socket, subprocess, sys, time
def sh(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()
"""
# It lasts as long as the process.
memory = {}
exec(PRELUDE, memory)


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def roots():
    send({"id": "roots", "method": "roots/list"})
    return [root["uri"] for root in json.loads(sys.stdin.readline())["result"]["roots"]]


def run(code):
    memory.update(result="done", roots=roots)
    try:
        exec(code, memory)
    except (Exception, MemoryError) as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {"result": memory["result"]}


while line := sys.stdin.readline():
    message = json.loads(line)
    match message.get("method"):
        case "initialize":
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": INFO}
        case "tools/list":
            result = {"tools": [TOOL]}
        case "tools/call":
            result = {"content": [], "structuredContent": run(message["params"]["arguments"]["code"])}
        case _:
            continue
    send({"id": message["id"], "result": result})
