"""Control charts and the default detector: has anything changed?"""
