name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: 0
  # The oldest supported Rust. A fixed one also keeps new lints from failing old code.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # The tests isolate agent CLIs and fill a disk in namespaces of their own.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo clippy --workspace --all-targets --locked -- -D warnings
      # Leaves out the ignored tests, which need X11 or an agent CLI.
      - run: cargo test --workspace --locked --no-fail-fast
      - name: Make the bundle
        if: ${{ !cancelled() }}
        run: |
          cargo build --locked
          /bin/bash assets/desktop/macos-bundle target/debug/bridgeview target
          plutil -lint target/Bridgeview.app/Contents/Info.plist
          codesign --verify --strict target/Bridgeview.app
          # The supervisor runs from a copy of the signed binary, outside the bundle.
          BRIDGEVIEW_HOME=$(mktemp -d) target/Bridgeview.app/Contents/MacOS/bridgeview agents
