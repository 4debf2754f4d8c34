"""Metrics: each maps one condition's evidence to terms per series, window and step."""
