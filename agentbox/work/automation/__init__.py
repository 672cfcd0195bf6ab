"""The steps of a task that the box takes by itself."""
