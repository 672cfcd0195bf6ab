"""ACSP panels, and the gate at which actions wait for the operator."""
