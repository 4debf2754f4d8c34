# Daily demand with a known price elasticity, and promotions that come with price cuts.
_target_: cfbench.Demand
name: demand
series: 100
length: 400
horizon: 14
windows: 1
elasticity: -2.0
discount: 0.2 # what a promotion takes off the price
lift: 0.5 # what a promotion adds to the units, beyond the effect of its price
noise: 0.1 # of the log units, each day
known: [price, promo] # what models are shown; [price] hides the promotions
