# @package _global_
# The simulation study of Huang et al. (2019): edges found and nowcast error, against the number of rows.
name: discovery
study:
  _target_: cfbench.studies.discovery.DiscoveryStudy
  sizes: [500, 1000, 1500, 2000]
  systems: 10 # for each of the two settings
  variables: 5
  nowcast_rows: 10
  window: 40 # of the windowed Lasso
  saem_iterations: null # a number adds their own estimator, which is slow
figures:
  _target_: cfbench.report.ssm_study_figures.simulation
  _partial_: true
