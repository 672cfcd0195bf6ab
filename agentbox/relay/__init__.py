"""The Nostr relay."""
