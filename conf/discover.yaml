defaults:
  - common
  - _self_
  - dataset: file

dataset:
  horizon: 12 # steps of the impulse responses, and of a later whatif

columns: [] # the variables; by default all
start: null # the first and the last date to use, as in 1965, 2007Q1 or 2024-01-31
end: null
lags: null # the largest lag of an edge; 0 for same-period edges only; by default up to 24 are tried
transform: none # log, difference or log_difference; or by column: "transform={gdp:log_difference}"
required: [] # edges, as in "required=[rate->jobs,gdp->rate@1]"; @ gives a lag
forbidden: [] # likewise; without @, at every lag; * is every other variable
responses_at: [] # dates of the impulse responses; by default an early, a middle and the last one

estimator: kalman # or saem, that of Huang et al. (2019)
iterations: 1000 # of saem
order: 1 # of each coefficient's autoregression
volatility_order: 1 # of each log variance's; 0 for a constant variance
noise: mixture # or gaussian
replicas: 40 # posterior draws saved for whatif
seed: 0
report: true # whether to write report.html and figures/
