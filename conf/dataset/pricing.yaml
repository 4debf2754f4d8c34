# Daily demand with a known price elasticity, and a price that follows the last week's demand.
_target_: cfbench.Pricing
name: pricing
series: 120
length: 420
horizon: 7
windows: 1
elasticity: -2.0
policy: linear # how the price follows demand: linear, nonlinear or random
surprise: 0.04 # the deviation of the log price that nothing explains
noise: 0.19 # of the log units, each day
common: 0.0 # the share of that noise which all series have in common
lift: 0.0 # above 0, hidden promotions cut the price by 20% and add this share to the units
experiment: 0.0 # above 0, the log price also moves by ± this at random, recorded as an instrument
brands: 1 # above 1, so many series share a store
cross: 0.0 # the elasticity to the mean price of the store's other brands
rivals: null # [store], [] or by default as the data shows
