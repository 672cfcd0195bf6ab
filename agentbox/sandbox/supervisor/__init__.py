"""The small process that stands between the box and each sandboxed command.

It confines the command, holds its whole process tree to the limits, and ends that tree when the
command exits or the box goes away. It starts often, so it imports little.
"""
