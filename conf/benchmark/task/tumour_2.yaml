# Tumour growth, where treatment follows the tumour's size loosely.
family: policy
half: development
relative: true
source:
  _target_: cfbench.Tumour
  series: 200
  length: 60
  horizon: 5
  windows: 1
  confounding: 2
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.OneDose
  columns: [chemo, radio]
fingerprint: "9eb588b3e260"
