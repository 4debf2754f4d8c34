defaults:
  - common
  - _self_
  - theorem: stated
  - appendix: paper

# orders, n, omega and estimators take one value or a list; every combination is run.
processes: 10000 # of each order
orders: [3, 5, 7]
n: 100 # training rows
omega: 1 # steps ahead
intervene: [0] # window entries, lag * dimension + variable; or all; or several: [[0],all]
estimators: [ols, ridge, lasso, elastic_net] # Figures 2 and 3 show the first
fitted_order: null # by default the true order
dimension: 1 # variables that the forecaster sees; above 1, a VAR
hidden: 0 # further variables that it does not see: confounders
seed: 0
formats: [png] # of the figures: png, pdf, svg
accelerator: auto # the CPU; or gpu

search:
  alphas: [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6]
  l1_ratios: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
  folds: 5
  split: forward # each fold trains on the rows before it; blocks: on all the others
