# A seasonal autoregression that knows its truth. It needs no download.
_target_: cfbench.data.simulators.seasonal_ar.SeasonalAR
name: seasonal_ar
series: 100
length: 1000
horizon: 24
windows: 1
season: 24
