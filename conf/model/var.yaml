# A ridge vector autoregression with seasonal lags. What is null is chosen on validation windows.
_target_: cfbench.VAR
order: null
difference: null # the lag of the differences to model; 0 for levels
penalty: null
group_size: 12 # the most linked series in one VAR
cross: null # true: all series of a group drive each other; false: none; by default the links that the data shows
hedge: null # the seasonal-naive weight: the share of each step that repeats the last season
unshrunk_variance: true # keep intervals as wide as under a light penalty
log: null # whether to model logarithms; by default the data decides
adjust: [closures, spikes, shifts, season] # what is taken out of the target before the model sees it
