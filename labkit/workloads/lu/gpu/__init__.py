"""LU on a GPU's streams."""
