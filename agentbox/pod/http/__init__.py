"""The pods over HTTP, as the Solid Protocol has it."""
