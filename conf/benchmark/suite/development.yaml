# The half of the standard suite that models may be tuned on.
version: 1
tasks:
  - ar
  - tanh
  - rings
  - drifting
  - weak_policy
  - delayed
  - saturating
  - rivals
  - tumour_2
  - m4_price
  - electricity_tariff
  - pendulum
  - confounded
