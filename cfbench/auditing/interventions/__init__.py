"""Interventions: each maps a query's histories to sparse edits."""
