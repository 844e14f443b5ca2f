"""Spaces, experiments, runners and results."""
