"""Who is calling, and what they may do in a pod."""
