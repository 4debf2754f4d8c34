defaults:
  - common
  - _self_

runs: ??? # a folder of runs, at any depth. Without out=, the report goes to its subfolder report/.
formats: [pdf] # of the figures beside the page: pdf, png, svg
