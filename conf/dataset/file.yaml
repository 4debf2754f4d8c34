# Your own CSV, Parquet, Excel, GluonTS JSON lines or Monash .tsf file, long or wide.
_target_: cfbench.data.readers.file.FileSource
path: ???
horizon: ???
windows: 1 # test windows; 0 trains on everything
name: null # in the results; by default the file's name without its extension

# What is left unset is found from the file.
id: [] # the columns that together name a series
time: [] # the column of dates or step numbers, or its parts: [year,month]
value: null # the column to forecast
columns: [] # the series to keep
freq: null # h, 15min, D, B, W, M, Q, Y...; a whole number for step numbers; listed for a step at each distinct time
season: null # steps in one cycle
missing: mask # or zero, for files that leave out the steps where nothing happened

known: [] # covariates known in advance
past: [] # covariates seen only once they have happened
static: [] # covariates fixed for a series
categorical: [] # covariates whose numbers are labels
instrument: null # a randomised column that moves a known one; no model sees it
rivals: null # series that share these id parts or static columns affect each other; [] for none; by default as the data shows

dayfirst: null # whether 01/02/2024 is in February
decimal: null # the decimal mark: point or comma
flagged: null # what cells such as "5.0 p" and "<1" are: number or missing
timezone: null # of times without an offset, as in Europe/Zurich
sheet: null
encoding: utf-8
