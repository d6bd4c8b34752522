//! The MCP client, and leave to run its tools.
