"""Buying under a spend policy, and selling against a ledger."""
