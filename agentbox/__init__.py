"""A self-hosted home for AI agents."""
