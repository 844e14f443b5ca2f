"""The sea floor: getting a grid of depths, and making it fit for the scheme."""
