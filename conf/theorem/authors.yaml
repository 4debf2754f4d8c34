# The constants behind the curve that Vankadara et al. (2022) plot. With them it is no guarantee.
constants: authors
