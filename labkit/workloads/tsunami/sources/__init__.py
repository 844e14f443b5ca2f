"""What starts the wave: faults, and the surface that they lift."""
