# Hourly electricity use of 321 clients.
_target_: cfbench.data.readers.named.LstnetSource
name: electricity
horizon: 24
windows: 7
season: 24
freq: h
start: "2012-01-01"
file: lstnet/electricity.txt.gz
