"""Experiments that return tables."""
