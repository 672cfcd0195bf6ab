"""The one sandbox, and the one way to start a child process."""
