"""The API of tasks, spaces, Views, Intents, beads and traces."""
