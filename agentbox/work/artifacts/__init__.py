"""The files that records name, and who may read them."""
