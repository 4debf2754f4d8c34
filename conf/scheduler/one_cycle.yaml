# The tuned networks' own: a straight rise over a tenth of the steps, then a cosine down to 0.
_target_: cfbench.models.neural.schedules.one_cycle
