"""SPARQL over the knowledge graph."""
