"""What the parts of a box share."""
