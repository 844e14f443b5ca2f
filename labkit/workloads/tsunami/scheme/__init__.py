"""The MOST scheme on devices, and its reference."""
