"""The Nostr protocol with no I/O: a module per NIP."""
