"""The time-varying causal state-space model of Huang, Zhang, Gong and Glymour (2019)."""
