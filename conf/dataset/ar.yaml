# A linear autoregression that knows its truth, with a dial for how collinear its lags are.
_target_: cfbench.LinearAR
name: ar
series: 100
length: 500
horizon: 8
windows: 1
order: 3
kappa: 100 # the condition number of the lags' covariance; 1 is white noise
spread: 0 # the deviation of the logarithms of the series' scales
