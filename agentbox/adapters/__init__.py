"""The implementations of the slots in `agentbox.core.slots`."""
