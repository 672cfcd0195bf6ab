"""What the evidence says of a worker, and how bids are ranked by it."""
