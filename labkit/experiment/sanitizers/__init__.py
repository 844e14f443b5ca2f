"""Tools that watch every access of a launch, and name the line of a fault. A file for each."""
