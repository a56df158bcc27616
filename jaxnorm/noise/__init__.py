"""The one noise model, and the regression under it that intervals, bands and alarms all come from."""
