# LightGBM's boosted trees on lags, calendar and covariates. Needs the extra `lightgbm`.
_target_: cfbench.LightGBM
trees: 150
leaves: 31
learning_rate: 0.1
stacked: true # one model for all steps ahead, or one for each
rows: 200000 # the most that a replica learns from, over all steps
log: null # whether to model logarithms; by default the data decides
adjust: [closures, spikes, shifts, season] # what is taken out of the target before the model sees it
