# Repeats the last season, with Gaussian intervals.
_target_: cfbench.SeasonalNaive
