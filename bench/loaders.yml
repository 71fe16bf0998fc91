# Peers of `./dev bench python` that the tests do not need.
name: hodcart-loaders
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.13.*=cpu*
  - torchvision=0.28.*=cpu*
  - pip
  - pip:
      - grain
      - spdl
