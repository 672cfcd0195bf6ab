"""A turn: one request to an agent, from its submission to its answer."""
