# A real pendulum under feedback. Models train on steps with random injections.
family: experiment
half: development
source:
  _target_: cfbench.suite.experiment.RealExperiment
  record: {_target_: cfbench.data.pendulum.PendulumSource, name: pendulum, horizon: 10, windows: 50, train: 1000}
  lever: voltage
  dose: 0.5
  train: 1000
  windows: 2
fingerprint: "1adbfd410860"
