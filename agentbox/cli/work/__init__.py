"""The commands for tasks, spaces and evidence."""
