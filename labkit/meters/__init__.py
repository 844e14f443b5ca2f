"""Meters: time, the compiler's resources, the SM trace, hardware counters and energy."""
