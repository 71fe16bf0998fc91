# Everything that ./dev needs. The library alone needs only the first group.
name: hodcart
channels:
  - conda-forge
  - nodefaults
dependencies:
  # The library
  - libtorch=2.13.*=cpu*
  - libboost-devel=1.91
  - fmt=12.1
  - libarchive=3.8
  - libdeflate=1.25
  - zlib=1.3
  - nlohmann_json=3.12
  - xxhash=0.8
  - cli11=2.7
  - libcurl=8
  - aws-c-auth
  # hodcart::vision
  - libjpeg-turbo=3.2
  - libpng=1.6
  - libwebp-base=1.6
  - libtiff=4.7
  - giflib=5.2
  # hodcart::tables
  - libparquet=25
  - simdjson=4.6
  - fast_float=8.1
  # hodcart::audio
  - libsndfile=1.2
  - mpg123
  - soxr=0.1
  # hodcart::text
  - pcre2=10.47
  - libutf8proc=2.11
  # The Python package
  - pybind11=3
  - scikit-build-core
  # Building and linting
  - gxx_linux-64=15
  - cmake=4.4
  - ninja=1.13
  - mold=2.40
  - clang=22.1
  - clang-tools=22.1
  - ruff=0.16
  - mypy=1.20
  - doxygen=1.18
  # Tests, samples and the benchmark's peers
  - catch2=3.16
  - mpich=5.0
  - tbb-devel=2023.1
  - taskflow=4.0
  - python=3.12
  - pytorch=2.13.*=cpu*
  - torchvision=0.28.*=cpu*
  - safetensors=0.8
  - huggingface_hub=1.32
  - pyarrow=25
  - pandas=3
  - datasets=5.0
  - tokenizers=0.23
  - transformers=5.17
  - accelerate=1.13
  - pytorch-lightning=2.6
  - pysoundfile
  - soxr-python
  - seaweedfs=4.18
  - pillow=12.3
  - pytest=9.1
  - matplotlib-base=3.11
