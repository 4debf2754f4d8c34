# The time-varying causal state-space model. It also takes values forced in the future.
_target_: cfbench.SSM
graph: null # search a whole graph of aligned series; by default up to 12, and among more only lagged links
lags: 1 # the largest lag of an edge in a whole graph; each series' own lags are chosen from the data
order: 1 # of each coefficient's autoregression
volatility_order: 1 # of each log variance's; 0 for a constant variance
noise: mixture # or gaussian
hedge: null # the seasonal-naive weight, in series without other causes; by default chosen on validation windows
yearly_lag: true # read the values 52 weeks back, in 15 months or more of hourly or finer data
unit_root: true # model long random walks by their differences
log: null # whether to model logarithms; by default the data decides
adjust: [closures, spikes, shifts, season] # what is taken out of the target before the model sees it
