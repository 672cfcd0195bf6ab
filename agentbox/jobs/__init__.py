"""The one durable queue for work that the box owes."""
