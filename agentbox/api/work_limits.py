"""How large a task's files may be. The sandbox's programs read these too, so it imports nothing."""

MAX_TREE_BYTES = 2 << 30
MAX_TREE_FILES = 200_000
MAX_PIECES = 1 << 16
