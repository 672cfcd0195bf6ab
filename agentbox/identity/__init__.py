"""Keys, DIDs, URNs and grants."""
