name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      options: --init --shm-size 1g
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, "PYTEST_ADDOPTS='-k aarch64' tests/run.sh portable"]
    steps:
      # Without git, checkout unpacks an archive, and the linters cannot list the files.
      - run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ${{ matrix.command }}
