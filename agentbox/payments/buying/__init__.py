"""Paying for things, under the spend policy."""
