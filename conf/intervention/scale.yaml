# Some steps are multiplied.
scale:
  _target_: cfbench.Change
  op: scale
  size: 1.1 # a list gives a dose-response curve
  column: null # a covariate; by default the target
  lags: null # of the history: 1 is the last step; or [first, last]; or all.
  ahead: null # steps of the horizon, in the same way. Without either: all of it for a known covariate, else lags 1
  expected_sign: null # 1 if raising the column should raise the forecast, -1 if it should lower it
