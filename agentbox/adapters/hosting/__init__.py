"""Serving as the back end of other boxes, which are tenants here."""
