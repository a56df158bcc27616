"""One test for lasting changes, its limits, and the description of what it finds."""
