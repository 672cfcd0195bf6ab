"""Sending events and mail, and seeing that they arrive."""
