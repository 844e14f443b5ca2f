"""Instruments: time, the SM trace, hardware counters and energy."""
