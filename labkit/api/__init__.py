"""The functions behind the public names."""
