# A vector autoregression that knows its truth: rings of series, each driven by the one before.
_target_: cfbench.LinearVAR
name: var
series: 96
length: 500
horizon: 8
windows: 1
members: 3 # series in a ring
correlation: 0.8 # between their shocks
