"""Accountable work: signed records, what follows from them, and View, Intent, Receipt."""
