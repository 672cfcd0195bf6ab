"""`agentbox doctor`."""
