"""This package has the textbook control charts, and the posterior of one change."""
