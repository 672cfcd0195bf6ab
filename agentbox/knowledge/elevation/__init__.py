"""Proposing concepts to the host's shared ontology."""
