"""Figures, the panel and the report."""
