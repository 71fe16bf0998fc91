# Peers of `./dev bench loader` and `tables` that the tests do not need.
name: hodcart-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - datasets=5.0
  - polars=1.44
  - python-duckdb=1.5
  - pyarrow=25
