# width80.
width:
  _target_: cfbench.evaluation.metrics.Width
