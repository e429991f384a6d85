# The outside judges that the tests compare with.
name: ramet-judges
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pytorch-cpu >=2.10 # ONNX Runtime holds it back. Benchmarks want the newest.
  - torchvision >=0.25
  - transformers >=5
  - tokenizers >=0.22
  - peft >=0.18
  - jinja2 >=3.1
  - gguf >=0.17
  - llama.cpp * cpu*
  - pillow >=11
  - onnx >=1.17
  - onnxruntime >=1.20
  - tensorboard >=2.18
  - scikit-learn >=1.6
  - numpy >=2
  - pandas >=2.2
  - fastparquet >=2024.11 # pandas takes pyarrow instead, where that is installed.
  - python-duckdb >=1.1
  - safetensors >=0.5
  - jsonschema >=4.20
  - pytest >=8
  - pytest-xdist >=3.6
  - pip
  - pip:
      - sentence-transformers==6.3.0 # conda-forge's needs Transformers 4.
