"""Structures, places and viewing directions: which points belong together, and what they say together."""
