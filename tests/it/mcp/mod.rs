//! Tools, through a real MCP server.
