"""Charging for things, against a ledger."""
