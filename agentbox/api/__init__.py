"""Every operation of a box, defined once: its input, its output, its route and its right.

The HTTP routes, the OpenAPI document, the MCP tools and the Python clients all come from these.
"""
