# @package _global_
# How well do the figures that need no truth track the true causal error? See docs/evidence.md.
defaults:
  - /model@study.models.var: var
  - /model@study.models.deepar: deepar
  - /model@study.models.wavenet: wavenet
  - /model@study.models.transformer: transformer
  - _self_

name: validity

study:
  _target_: cfbench.studies.validity.Validity
  sizes: {series: 48, length: 500, horizon: 4, windows: 8}
  replicas: 2
  samples: 100
  max_steps: 500
  simulators:
    ar_kappa10: &ar {_target_: cfbench.LinearAR, _partial_: true, kappa: 10}
    ar_kappa1000: {<<: *ar, kappa: 1000}
    seasonal_ar: {_target_: cfbench.data.simulators.seasonal_ar.SeasonalAR, _partial_: true}
    var: {_target_: cfbench.LinearVAR, _partial_: true}
    confounded: {_target_: cfbench.Confounded, _partial_: true}
    time_varying:
      {_target_: cfbench.data.simulators.time_varying.TimeVarying, _partial_: true, series: 8, length: 1000, windows: 48}
    tanh: &law {_target_: cfbench.NonlinearAR, _partial_: true, law: tanh}
    clipped: {<<: *law, law: clipped}
    momentum: {<<: *law, law: momentum}
    sluggish: {<<: *law, law: sluggish}
    threshold: {<<: *law, law: threshold}
    exponential: {<<: *law, law: exponential}
    pendulum: {<<: *law, law: pendulum}
    interaction: {<<: *law, law: interaction}
    mackey_glass: {<<: *law, law: mackey_glass}
  interventions:
    within_ts: {_target_: cfbench.evaluation.interventions.WithinSeries}
    across_ts: {_target_: cfbench.evaluation.interventions.AcrossSeries}
    shift_small: &shift {_target_: cfbench.Change, op: shift, size: 0.5, deviations: true}
    shift_large: {<<: *shift, size: 3}
    shift_span: {<<: *shift, size: 1, lags: [1, 8]}
    set_lag2: {<<: *shift, op: set, size: 0, lags: 2}

figures:
  _target_: cfbench.report.validity_figures.figures
  _partial_: true
