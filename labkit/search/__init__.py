"""Strategies that choose which configurations to measure."""
