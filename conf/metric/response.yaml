# response and dose.
response:
  _target_: cfbench.auditing.metrics.Response
