# The outside judges that the tests compare with.
name: ramet-judges
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pytorch-cpu >=2.11
  - torchvision >=0.26
  - transformers >=5
  - tokenizers >=0.22
  - pillow >=11
  - numpy >=2
  - safetensors >=0.5
  - jsonschema >=4.20
  - pytest >=8
