# Peers of `./dev bench text` that the tests do not need.
name: hodcart-tokenizers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pyarrow=25
  - numpy
  - pip
  - pip:
      - gigatoken==0.10.0
      - tiktoken==0.14.*
      - tokenizers==1.0.*
