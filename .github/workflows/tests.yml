name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest]
        python: ["3.11", "3.12", "3.13", "3.14"]
        include:
          - { runner: ubuntu-24.04-arm, python: "3.13" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run

  versions:
    name: ${{ matrix.name }} versions
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: oldest
            python: "3.11"
            pins: numpy==2.2.5 llvmlite==0.45.0 optree==0.15.0 array-api-compat==1.14.0
          - { name: newest, python: "3.15", pins: "" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install --editable ".[test]" ${{ matrix.pins }}
      - run: pytest -n auto -q

  windows:
    runs-on: windows-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install --editable ".[test]"
      - run: duckgrad doctor
      - run: duckgrad demo
      - run: pytest -n auto -q
        env:
          PYTHONUTF8: "1"

  # The real drivers are installed here, so the "metal" tests meet Apple's compiler. The GPU is a
  # virtual one of an old family.
  macos:
    runs-on: macos-15
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.12", driver: metalcompute }
          - { python: "3.14", driver: pyobjc }
    env:
      DUCKGRAD_METAL_DRIVER: ${{ matrix.driver }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install --editable ".[test]"
      - run: duckgrad doctor
      - run: duckgrad demo --device metal
      - run: pytest -n auto -q
