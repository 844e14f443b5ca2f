"""The Linpack benchmark: its input file, its matrix and its report."""
