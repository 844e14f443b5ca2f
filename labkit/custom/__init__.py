"""A user's own kernel as an experiment."""
