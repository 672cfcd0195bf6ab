"""Other people's MCP servers, whose tools an agent calls through the box."""
