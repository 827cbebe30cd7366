# Runs the tests that do not need Linux on macOS and Windows.
name: platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - name: Keep symbolic links and line endings
        if: runner.os == 'Windows'
        run: |
          git config --global core.symlinks true
          git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
      - run: rustup toolchain install 1.95 --profile minimal --target wasm32-wasip2 && rustup default 1.95
      - run: npm ci --no-audit --no-fund
      - run: scripts/guest-cargo build --locked
      - run: cargo test --locked --no-fail-fast
      - run: python -m unittest discover -s tests/sdk-python
        if: ${{ !cancelled() }}
      - run: node --test tests/clients/{tools,bridge,elicitation,search,tasks-extension,tasks-handshake}.test.mjs
        if: ${{ !cancelled() }}
