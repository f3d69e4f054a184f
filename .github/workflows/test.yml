name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 1,15 * *" # new releases of the libraries arrive without a push
  workflow_call:

permissions:
  contents: read

concurrency:
  group: test-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.os }}, ${{ matrix.libraries }} libraries
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    # A fault in a library's pre-release is news for us, and no reason to hold back a change.
    continue-on-error: ${{ matrix.libraries == 'pre-release' }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, libraries: current, install: '".[test]"' }
          - { os: macos-latest, libraries: current, install: '".[test]"' }
          - { os: windows-latest, libraries: current, install: '".[test]"' }
          - { os: ubuntu-latest, libraries: oldest, install: '--resolution lowest-direct ".[test]"' }
          - { os: ubuntu-latest, libraries: pre-release, install: '--prerelease allow ".[test]"' }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip install uv
      - run: uv pip install --system ${{ matrix.install }}
      # The reference for gates asks for pandas 2, which the parts that we call do not need.
      - run: uv pip install --system anytree bokeh lxml pyarrow && uv pip install --system --no-deps flowkit
      - run: coverage run -m pytest --numprocesses 0
      - run: coverage report --format markdown >> "$GITHUB_STEP_SUMMARY"

  check:
    name: Style, types and imports
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - run: pip install --constraint .ci/constraints.txt ".[dev]"
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy
      - run: lint-imports
      - uses: actions/setup-node@v5
        with:
          node-version-file: package.json
      - run: npm install && npm test
