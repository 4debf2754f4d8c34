# Tumour growth, where treatment follows the tumour's size closely.
family: policy
half: test
relative: true
source:
  _target_: cfbench.Tumour
  series: 200
  length: 60
  horizon: 5
  windows: 1
  confounding: 8
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.OneDose
  columns: [chemo, radio]
fingerprint: "8242208cb060"
