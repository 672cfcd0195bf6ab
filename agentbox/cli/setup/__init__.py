"""`agentbox setup`: the box's work in the user's own coding agent."""
