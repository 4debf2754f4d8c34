# The studies behind Figures 12, 13 and 14. From the main study they take processes, seed, search and theorem.
sample_size:
  orders: 5
  n: [10, 100, 1000]
  estimators: ridge
horizon:
  orders: 5
  omega: [1, 5, 7]
  intervene: [[0], all]
  estimators: ols
confounder:
  orders: 1
  hidden: 1
  fitted_order: 5
  omega: [1, 5, 7]
  estimators: ols
