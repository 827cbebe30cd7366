//! Names in MCP that Toolcell uses both as a server and as a client.

/// The first version without a handshake.
pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const SESSION: &str = "mcp-session-id";
