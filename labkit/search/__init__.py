"""Strategies that choose what to measure next, and the run that names a winner."""
