# An inverted pendulum under feedback, with random voltages injected from step 301. It needs no download.
_target_: cfbench.data.pendulum.PendulumSource
name: pendulum
horizon: 10
windows: 50
train: 1000 # steps; 300 trains without any injection
