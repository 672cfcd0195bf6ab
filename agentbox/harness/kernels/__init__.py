"""The box's side of the Python kernels."""
