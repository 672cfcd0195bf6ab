"""Checking signatures on a second core, while members send events faster than one can."""
