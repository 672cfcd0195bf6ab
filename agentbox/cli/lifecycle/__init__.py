"""Starting a box, and asking how it is."""
