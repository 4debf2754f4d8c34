defaults:
  - common
  - _self_

run: ??? # a folder written by train or discover; a list compares several
scenario: ??? # a CSV with the header unique_id,column,start,end,op,value; a list compares several
data: null # newer rows or new series, laid out like the run's data
origin: null # a past date to ask from, as the last one seen
future: null # planned values of the known covariates, laid out like the data; by default their expected paths
horizon: null # steps to forecast; by default the run's
expected_sign: null # 1 if raising the scenario's first column should raise the forecast, -1 if it should lower it
doses: [] # further multiples of the scenario's change to try, as in [-1,0.5,2]
best: null # max or min: find the dose that gives the highest or lowest total, within the range of the training data
by: [] # id parts or static columns to total by, as in [brand]
times: null # a column to multiply the target by: price for revenue, price-cost for a margin
average: false # whether to give means in place of sums, as for a temperature
report: true # whether to write report.html
samples: 100 # paths for each series, from models that sample
seed: 0
accelerator: auto # cpu or gpu
trust: [] # classes from outside cfbench that the saved config may use
