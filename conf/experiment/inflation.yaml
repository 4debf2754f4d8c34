# @package _global_
# US inflation as in Huang et al. (2019): a nowcast of each quarter of 2007 to 2017, beside seven baselines.
name: inflation
study:
  _target_: cfbench.studies.macro.InflationStudy
  lags: 1 # of every method
  window: 40 # of the windowed Lasso
  quarters: 44
figures:
  _target_: cfbench.report.ssm_study_figures.inflation
  _partial_: true
