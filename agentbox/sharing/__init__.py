"""The other ways in which a turn could pass the operator's data on. Each asks at the gate."""
