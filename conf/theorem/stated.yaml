# Theorem 1 as Vankadara et al. (2022) state it.
constants: stated
delta: 0.05 # it holds with probability 1 - delta
loss_cap: 100.0 # M, where the square loss is truncated
block_length: null # m; by default the best for each process
mixing_rate: null # rho; by default each process's spectral radius
norm_bound: null # of the class of forecasters; by default that of a corner of [-2, 2]^k
