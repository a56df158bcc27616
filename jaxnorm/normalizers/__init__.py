"""Models of the environmental part of a displacement series."""
