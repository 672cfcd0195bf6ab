"""What answers for an agent: a model, an Agent Client Protocol agent, or any command."""
