# The covariate `price` is 10% lower over the whole horizon, which should raise the forecast.
price_cut:
  _target_: cfbench.Change
  op: scale
  size: 0.9 # a list gives a dose-response curve
  column: price
  ahead: all
  expected_sign: -1 # of the effect of raising the column
