# A ridge regression for each step ahead, on lags, calendar and covariates, pooled over the series.
_target_: cfbench.Ridge
rows: 400000 # the most that a replica learns from, over all steps
log: null # whether to model logarithms; by default the data decides
adjust: [closures, spikes, shifts, season] # what is taken out of the target before the model sees it
