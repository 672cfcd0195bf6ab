"""One WebSocket client of the relay, with a module for each kind of message."""
