"""Giving an agent its model or coding agent."""
