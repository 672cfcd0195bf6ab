"""Viewing, editing, searching and testing the files of a workspace."""
