# width80.
width:
  _target_: cfbench.auditing.metrics.Width
