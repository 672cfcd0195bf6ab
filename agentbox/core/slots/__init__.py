"""The contracts of the adapter slots. Features use these, and never a back end itself."""
