# A dose-response curve: one condition for each size of shift.
dose:
  _target_: cfbench.Change
  op: shift
  size: [-4, -2, -1, -0.5, 0.5, 1, 2, 4]
  deviations: true # in each series' standard deviations; false: in the data's units
  column: null # a covariate; by default the target
  lags: null # of the history: 1 is the last step; or [first, last]; or all.
  ahead: null # steps of the horizon, in the same way. Without either: all of it for a known covariate, else lags 1
  expected_sign: null # 1 if raising the column should raise the forecast, -1 if it should lower it
