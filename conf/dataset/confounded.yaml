# Series with a hidden cause z, which know their truth: y[t] = effect * y[t-1] + z[t] + noise.
_target_: cfbench.Confounded
name: confounded
series: 100
length: 500
horizon: 8
windows: 1
effect: 0.2
persistence: 0.9 # of z
strength: 1.0 # the deviation of z's shocks; y's own is 1
