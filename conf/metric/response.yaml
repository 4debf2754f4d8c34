# response and dose.
response:
  _target_: cfbench.evaluation.metrics.Response
