"""Records and artifacts between boxes."""
