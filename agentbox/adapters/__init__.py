"""The implementations of the slots in `agentbox.runtime.slots`."""
