# A real pendulum under feedback. Models train on steps without any injection.
family: experiment
half: test
source:
  _target_: cfbench.suite.experiment.RealExperiment
  record: {_target_: cfbench.data.pendulum.PendulumSource, name: pendulum, horizon: 10, windows: 50, train: 1000}
  lever: voltage
  dose: 0.5
  train: 300
  windows: 2
fingerprint: "ac9d8a69f405"
