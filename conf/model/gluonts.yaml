# Any of GluonTS's torch estimators, with its defaults. Its arguments may be added: +model.context_length=96
_target_: cfbench.GluonTS
# Or DeepAR, DeepNPTS, DLinear, LagTST, PatchTST, TemporalFusionTransformer, TiDE, WaveNet.
estimator: SimpleFeedForward
