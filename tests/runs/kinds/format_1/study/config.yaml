name: inflation
study:
  _target_: cfbench.studies.macro.InflationStudy
  lags: 1
  window: 40
  quarters: 4
figures: null
seed: 0
out: study
