# Libraries and build tools. The compiler (g++ 12 or later) is the system's.
name: ramet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake >=3.28,<5
  - ninja >=1.11
  - ccache >=4.8
  - onednn >=3.11,<4 threadpool*
  - libhwy >=1.3,<2
  - fmt >=11,<13
  - dlpack >=1.0,<2
  - nlohmann_json >=3.11,<4
  - cli11 >=2.4,<3
  - zlib >=1.3,<2
  - zstd >=1.5,<2
  - miniz >=3,<4 # For .npz files.
  - libparquet >=22,<26
  - xxhash >=0.8,<0.9
  - fast_float >=7,<9
  - oniguruma >=6.9.9,<7
  - libcrc32c >=1.1,<2
  - libutf8proc >=2.9,<3
  - libjpeg-turbo >=3,<4
  - libpng >=1.6,<2
  - libtiff >=4.5,<5
  - libwebp-base >=1.4,<2
  - libcurl >=8,<9
  - openssl >=3,<4 # The hashes of downloads.
  - openmpi >=5,<6
  - libboost-devel >=1.84,<2 # Fibers for the CUDA simulator.
  - gtest >=1.15,<2
  - gmock >=1.15,<2
  - benchmark >=1.8,<2
