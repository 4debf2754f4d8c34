# The 414 hourly series of the M4 competition.
_target_: cfbench.data.readers.named.M4Source
name: m4_hourly
horizon: 48
windows: 1
season: 24
freq: h
train_file: m4/Hourly-train.csv
test_file: m4/Hourly-test.csv
