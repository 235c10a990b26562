# Meets a library's change before users do. It commits nothing: run `make upgrade` to keep the new versions.
name: Latest libraries

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make upgrade
      - if: always()
        run: git diff -- requirements.lock
