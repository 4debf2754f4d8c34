# Eight daily exchange rates.
_target_: cfbench.data.readers.named.LstnetSource
name: exchange_rate
horizon: 30
windows: 5
season: 1
freq: B
start: "1990-01-01"
file: lstnet/exchange_rate.txt.gz
