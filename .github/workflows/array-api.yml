name: Array API

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      examples:
        description: Hypothesis examples for each test
        default: "200"

permissions:
  contents: read

jobs:
  official-suite:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          path: duckgrad
      - uses: actions/checkout@v4
        with:
          repository: data-apis/array-api-tests
          ref: 55fcc60179efa2680ddd6cd926ddf17b83530e2b
          submodules: true
          path: suite
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ./duckgrad -r suite/requirements.txt
      - run: python duckgrad/array_api_tests/run.py suite --max-examples="$EXAMPLES"
        env:
          EXAMPLES: ${{ inputs.examples || 20 }}
