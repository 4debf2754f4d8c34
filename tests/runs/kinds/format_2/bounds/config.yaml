out: bounds
workers: 2
processes: 20
orders:
- 3
n: 100
omega: 1
intervene:
- 0
estimators:
- ols
fitted_order: null
dimension: 1
hidden: 0
seed: 0
formats: []
search:
  alphas:
  - 1.0e-05
  - 0.0001
  - 0.001
  - 0.01
  - 0.1
  - 1
  - 10.0
  - 100.0
  - 1000.0
  - 10000.0
  - 100000.0
  - 1000000.0
  l1_ratios:
  - 0.1
  - 0.2
  - 0.3
  - 0.4
  - 0.5
  - 0.6
  - 0.7
  - 0.8
  - 0.9
  folds: 5
  split: forward
theorem:
  constants: stated
  delta: 0.05
  loss_cap: 100.0
  block_length: null
  mixing_rate: null
  norm_bound: null
appendix: {}
