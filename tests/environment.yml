# The outside judges that the tests compare with, and the linters.
name: ramet-judges
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pytorch-cpu >=2.11
  - numpy >=2
  - safetensors >=0.5
  - jsonschema >=4.20
  - pytest >=8
  - clang-format 22.*
  - clang-tools 22.*
  - ruff >=0.12
  - mypy >=1.15
  - shellcheck >=0.10
