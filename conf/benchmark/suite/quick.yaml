# Tasks of the development half that need no download.
version: 1
tasks:
  - ar
  - tanh
  - rings
  - drifting
  - weak_policy
  - delayed
  - tumour_2
  - pendulum
