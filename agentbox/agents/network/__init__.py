"""The network of an agent's program: the box is its proxy, and its only way out."""
