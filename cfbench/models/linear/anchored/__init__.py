"""A forecaster built for interventions: a pooled linear backbone, and a small network on its residuals."""
