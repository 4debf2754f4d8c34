# One system whose causal coefficients and noise variances drift. It knows its truth.
_target_: cfbench.data.simulators.time_varying.TimeVarying
name: time_varying
series: 8 # its variables
length: 1000
horizon: 8
windows: 20
edge_probability: 0.3 # of each pair, at each lag
drifting: true # false makes every coefficient constant
changing_variances: true
order: 1 # of the coefficients' and the log variances' autoregressions
lags: 1 # the largest lag of an edge
outlier_rate: 0 # above 0, the noise is a Gaussian mixture
missing: 0 # the share of values hidden
