# Repeats the last season, with Gaussian intervals.
_target_: cfbench.models.naive.SeasonalNaive
