# What a network and its callbacks log, under lightning_logs/ in the run's folder.
_target_: lightning.pytorch.loggers.CSVLogger
