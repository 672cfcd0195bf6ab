"""Solid pods: storage under Web Access Control, served over HTTP."""
