# Hourly occupancy of 862 freeway sensors.
_target_: cfbench.data.readers.named.LstnetSource
name: traffic
horizon: 24
windows: 7
season: 24
freq: h
start: "2015-01-01"
file: lstnet/traffic.txt.gz
