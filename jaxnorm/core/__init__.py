"""The path that all models share: labels, alignment, standardized blocks."""
