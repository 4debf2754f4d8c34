defaults:
  - common
  - _self_

run: ??? # a folder written by train or discover
scenario: ??? # a CSV with the header unique_id,column,start,end,op,value
future: null # planned values of the known covariates, laid out like the data; by default their expected paths
horizon: null # steps to forecast; by default the run's
expected_sign: null # 1 if raising the scenario's first column should raise the forecast, -1 if it should lower it
doses: [] # further multiples of the scenario's change to try, as in [-1,0.5,2]
samples: 100 # paths for each series, from models that sample
seed: 0
accelerator: auto
trust: [] # classes from outside cfbench that the saved config may use
