"""Where forecasters, interventions and metrics meet."""
