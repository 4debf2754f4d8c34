# A ridge vector autoregression with seasonal lags. What is null is chosen on validation windows.
_target_: cfbench.models.var.VAR
order: null
difference: null # the lag of the differences to model; 0 for levels
penalty: null
group_size: 12 # aligned series in one VAR, taken in id order
cross: null # whether the series of a group drive each other
log: null # whether to model logarithms
hedge: null # the share of each step that just repeats the last season
