# The compiler for `make fuzz`, with libFuzzer and the sanitizers' runtimes.
name: ramet-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx >=19,<22
  - compiler-rt >=19,<22
  - llvm-tools >=19,<22 # Has the symbolizer.
