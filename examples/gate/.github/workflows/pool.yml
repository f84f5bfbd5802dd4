name: pool

on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

env:
  # Where pip gets forkcheck: a wheel's path or a git+https URL.
  FORKCHECK_SOURCE: ${{ vars.FORKCHECK_SOURCE }}

jobs:
  gate:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - run: pip install . "$FORKCHECK_SOURCE" pytest pytest-xdist
      - run: pytest -n auto --forkcheck-leaks --forkcheck-out report
      - if: ${{ !cancelled() && hashFiles('report/summary.md') }}
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report

  nightly:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - run: pip install . "$FORKCHECK_SOURCE"
      # The shards share a seed, which is new each night. The merged report gives the verdict.
      - run: forkcheck run --profile nightly --seed "$GITHUB_RUN_ID" --shard "$SHARD/3" --out shard
        continue-on-error: true
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard
          if-no-files-found: error

  merge:
    if: ${{ !cancelled() && github.event_name == 'schedule' }}
    needs: nightly
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - run: pip install "$FORKCHECK_SOURCE"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: forkcheck report shards/* --out report
      - if: ${{ !cancelled() && hashFiles('report/summary.md') }}
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report
