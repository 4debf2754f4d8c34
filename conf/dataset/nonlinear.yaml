# A nonlinear autoregression that knows its truth.
_target_: cfbench.NonlinearAR
# Saturating: tanh, clipped, momentum, rational, sluggish.
# Others: threshold, transition, exponential, pendulum, amplifying, interaction, mackey_glass.
law: tanh
name: nonlinear_${.law}
series: 100
length: 500
horizon: 8
windows: 1
spread: 0 # the deviation of the logarithms of the series' scales
