# Peers of `./dev bench audio`. They are built for an older PyTorch than the project's.
name: hodcart-audio
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.*=cpu*
  - torchaudio=2.10
  - torchcodec=0.10
  - pysoundfile
  - soxr-python
  # With these, the tests that compare with torchaudio run here.
  - pytest
  - pyarrow
