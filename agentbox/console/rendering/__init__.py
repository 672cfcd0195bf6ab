"""Markdown and highlighted code for the console, which has no script of its own for them."""
