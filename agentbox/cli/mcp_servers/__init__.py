"""The commands for an agent's MCP servers."""
