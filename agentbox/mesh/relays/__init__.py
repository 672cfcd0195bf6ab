"""Standing connections to other relays."""
