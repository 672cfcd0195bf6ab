"""Checks on the nodes of a Ray cluster. docs/adr/ray.md says why it is built this way.

`dispatch.py` and `link.py` run in the box, `driver.py` in its sandbox, and `node.py` on a node.
"""
