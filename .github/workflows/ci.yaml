name: CI

on:
  push:
    branches: [main]
  pull_request:
  # A release is tested first.
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Lint, and test on kind
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      CLUSTER_BACKEND: kind
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The upgrade tests build the last release.
          fetch-depth: 0
      # The scripts take whatever the runner lacks from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - name: Set up the tools
        run: |
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal --component clippy,rustfmt
          rustup default "$rust"
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  image:
    name: Build the image
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make image IMAGE=proconsul:ci
      - name: Run it
        run: docker run --rm --read-only proconsul:ci crds | diff - crds/proconsul.yaml
