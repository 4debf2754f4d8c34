# A pooled linear autoregression, and a small gated network on its residuals. Built for interventions.
_target_: cfbench.models.anchored.forecaster.Anchored
members: 4 # bootstrapped fits that a replica averages
units: 6 # the most that a network may grow; 0 leaves the model linear
log: null # whether to model logarithms; by default the data decides
