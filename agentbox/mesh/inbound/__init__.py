"""Mail for the box's own keys, from the gift wrap to its handler."""
