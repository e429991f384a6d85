name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # Both tools key their entries on content, so any earlier cache is safe to start from.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/ramet/clang-tidy
          key: build-${{ github.sha }}
          restore-keys: build-
      - run: .ci/run
