# Peers of `./dev bench remote`.
name: hodcart-streaming
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.13.*=cpu*
  - torchvision=0.28.*=cpu*
  - datasets=5.0
  - s3fs>=2025
  - boto3
  - pip
  - pip:
      - litdata==0.2.*
