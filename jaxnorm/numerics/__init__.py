"""Pure jitted functions on arrays: no pandas, no files."""
