"""LU on a grid of MPI ranks."""
