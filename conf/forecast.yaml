defaults:
  - common
  - _self_

run: ??? # a folder written by train or discover
data: null # newer rows or new series, laid out like the run's data
future: null # planned values of the known covariates, laid out like the data; by default their expected paths
horizon: null # steps to forecast; by default the run's
origin: null # a past date to forecast from, as the last one seen
samples: 100 # paths for each series, from models that sample
seed: 0
accelerator: auto # cpu or gpu
trust: [] # classes from outside cfbench that the saved config may use
