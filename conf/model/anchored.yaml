# A pooled linear autoregression, and a small gated network on its residuals. Built for interventions.
_target_: cfbench.Anchored
members: 4 # bootstrapped fits that a replica averages
units: 6 # the most that a network may grow; 0 leaves the model linear
shared_scale: true # pool series that follow one process on one scale
yearly_lag: true # read the values 52 weeks back, in 15 months or more of hourly or finer data
harmonics: false # half the members hold the season as Fourier terms
robust: true # in logarithms, weight rows by the Student-t's likelihood
seasonal_noise: true # the noise has a size for each point of the season
recent_noise: false # it follows the size of the latest errors
novelty: true # it grows with a history's distance from the training data
shaped_effects: true # a lever's effect may bend, or spread over later steps
links: true # series read those that drive them, and past covariates are forecast with them
log: null # whether to model logarithms; by default the data decides
adjust: [closures, spikes, shifts, season] # what is taken out of the target before the model sees it
