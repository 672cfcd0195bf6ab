"""The tools that an agent can use, wherever they come from."""
