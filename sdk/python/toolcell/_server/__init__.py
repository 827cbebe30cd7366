"""A whole server on the official MCP SDK as a component. Every call starts it, and asks it one thing."""
