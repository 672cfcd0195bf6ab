"""Running a check on a tree, and judging a patch by its tests. Nothing here needs a box."""
