"""cfbench: can this forecaster be trusted for what-if questions?"""
