# The time-varying causal state-space model. It also takes values forced in the future.
_target_: cfbench.models.ssm.forecaster.SSM
graph: null # search a whole graph of aligned series; by default up to 12, and among more only lagged links
lags: 1 # the largest lag of an edge in a whole graph; each series' own lags are chosen from the data
order: 1 # of each coefficient's autoregression
volatility_order: 1 # of each log variance's; 0 for a constant variance
noise: mixture # or gaussian
log: null # whether to model logarithms; by default the data decides
hedge: null # the share of each step that repeats the last season, in series without other causes
