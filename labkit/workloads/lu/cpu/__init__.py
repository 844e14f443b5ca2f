"""LU on the cores of one processor."""
