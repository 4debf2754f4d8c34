"""The time-varying causal state-space model."""
