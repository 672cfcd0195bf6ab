"""The knowledge graph: concepts in the operator's pod, SPARQL over them, and their elevation.

`documents` and `worker` load the RDF library, so they are imported at first use.
"""
