# The formatters and linters of `make lint`.
name: ramet-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - clang-format 22.*
  - clang-tools 22.*
  - clang-22 # Has the compiler's own headers, which clang-tidy cannot do without.
  - ruff >=0.12
  - mypy >=1.15
  - shellcheck >=0.10
