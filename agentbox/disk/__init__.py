"""What takes the space in the home, and freeing it."""
