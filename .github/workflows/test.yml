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
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.libraries }} libraries
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    # A fault in a library's pre-release is news for us, and no reason to hold back a change.
    continue-on-error: ${{ matrix.libraries == 'pre-release' }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.13", libraries: current, install: '".[test]"' }
          - { os: macos-latest, python: "3.13", libraries: current, install: '".[test]"' }
          - { os: windows-latest, python: "3.12", libraries: current, install: '".[test]"' }
          - { os: ubuntu-latest, python: "3.11", libraries: FlowKit's, install: '".[test]" flowkit' }
          - { os: ubuntu-latest, python: "3.11", libraries: oldest, install: '--resolution lowest-direct ".[test]"' }
          - { os: ubuntu-latest, python: "3.13", libraries: pre-release, install: '--prerelease allow ".[test]"' }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install uv
      - run: uv pip install --system ${{ matrix.install }}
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
          python-version: "3.13"
          cache: pip
      - run: pip install --constraint .ci/constraints.txt ".[dev]"
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy
      - run: lint-imports
      - run: .ci/check-script
