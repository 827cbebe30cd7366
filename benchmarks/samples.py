"""Where the tests keep the servers that the benchmarks borrow."""

from home import ROOT

PACKAGES = ROOT / "node_modules"
FILESYSTEM = PACKAGES / "@modelcontextprotocol/server-filesystem/dist/index.js"
EVERYTHING = PACKAGES / "@modelcontextprotocol/server-everything/dist/index.js"
SERVERS = ROOT / "tests/servers"
SMALL_SERVER = SERVERS / "unruly.py"
NODE_NOTES = ROOT / "tests/guests/node-servers/sdk-2/server.js"
