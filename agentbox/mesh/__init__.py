"""Mail: envelopes, the durable inbox and the durable outbox."""
