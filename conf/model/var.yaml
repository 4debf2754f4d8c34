# A ridge vector autoregression with seasonal lags. What is null is chosen on validation windows.
_target_: cfbench.models.var.VAR
order: null
difference: null # the lag of the differences to model; 0 for levels
penalty: null
group_size: 12 # the most linked series in one VAR
cross: null # true: all series of a group drive each other; false: none; by default the links that the data shows
log: null # whether to model logarithms; by default the data decides
hedge: null # the share of each step that just repeats the last season
