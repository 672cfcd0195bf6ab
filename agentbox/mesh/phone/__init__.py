"""Pairing phones, and finding their inbox relays."""
