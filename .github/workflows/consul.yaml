# Runs every suite against the Consul versions that people use, from their public images.
name: Consul versions

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: Test with Consul ${{ matrix.consul }}
    strategy:
      fail-fast: false
      matrix:
        consul: ["1.15", "1.21", "1.22", latest]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      CARGO_INCREMENTAL: 0
      CLUSTER_BACKEND: kind
      CONSUL_IMAGE: hashicorp/consul:${{ matrix.consul }}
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
          rustup toolchain install "$rust" --profile minimal
          rustup default "$rust"
      # The integration tests start the consul on PATH. Without this, they would get conda-forge's.
      - name: Take the same Consul out of its image
        run: |
          docker cp "$(docker create "$CONSUL_IMAGE"):/bin/consul" "$RUNNER_TEMP/bin/consul"
          consul version
      - uses: Swatinem/rust-cache@v2
      - run: make test
