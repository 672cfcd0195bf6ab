"""Files and voice in a turn: keeping them, showing them to a runtime, and sending them back."""
