# The Python of `make bench`. PyTorch comes from PyPI, which has a release before conda-forge does.
name: ramet-bench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pip
