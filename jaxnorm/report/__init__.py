"""The report for engineers, and its figures."""
