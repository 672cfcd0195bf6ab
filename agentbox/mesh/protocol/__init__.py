"""The formats of mail and of peer cards. No I/O."""
