"""Panels of series, their splits and edits, and where they come from."""
