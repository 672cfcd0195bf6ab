"""Code as harness: kernels, the workspace, memory, lessons and skills.

Sandboxed processes import through this package, so it stays empty.
"""
