"""Mail between the box's keys, its peers and the operator's phones."""
