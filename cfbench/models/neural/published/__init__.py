"""The GluonTS networks that Vankadara et al. (2022) ran: their layers, features, scaling and outputs."""
