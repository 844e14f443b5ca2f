"""What results mean: patterns, the launch model, the roofline and scaling."""
