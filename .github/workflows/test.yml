name: Test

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
  test:
    name: Tests, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          # scanpy 1.11 and anndata 0.12, with the pandas 2 that FlowKit needs
          - python: "3.11"
            extras: test,gates
          # The current scanpy, anndata and pandas
          - python: "3.13"
            extras: test
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: pip install ".[${{ matrix.extras }}]"
      - run: pytest

  check:
    name: Style, types and docs
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - run: pip install ".[dev,docs]"
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy
      - run: sphinx-build --fail-on-warning docs docs/_build
