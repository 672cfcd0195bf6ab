"""Ways to reach an agent that are no plain operations: streams, OpenAI's API and MCP."""
