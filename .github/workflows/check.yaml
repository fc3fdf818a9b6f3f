name: R CMD check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  NOT_CRAN: true

jobs:
  cpu:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: r-lib/actions/setup-pandoc@v2
      - uses: r-lib/actions/setup-r@v2
        with:
          use-public-rspm: true
      - uses: r-lib/actions/setup-r-dependencies@v2
        with:
          extra-packages: any::rcmdcheck
          needs: check
      - uses: r-lib/actions/check-r-package@v2

  # A pull request's code never runs on our own machine.
  gpu:
    if: github.event_name == 'push'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 90
    env:
      # A missing GPU, or a test that is skipped on it, is then a failure.
      FASTGAM_REQUIRE_GPU: true
    steps:
      - uses: actions/checkout@v4
      - run: tools/test conda
