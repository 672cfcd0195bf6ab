"""The pods slot: on this box, or on a Solid server."""
