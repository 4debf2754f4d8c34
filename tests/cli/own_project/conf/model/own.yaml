_target_: cfbench.Neural
network:
  _target_: own_models.Network
  _partial_: true
width: 8
