"""The agents: who they are, what answers for them, and their conversations."""
