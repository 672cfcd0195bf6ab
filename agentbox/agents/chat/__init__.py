"""Messages for agents: who may send them, and the slash commands."""
