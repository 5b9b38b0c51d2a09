name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0
  # The same Rust that CI tests with.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  version:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version
        run: |
          version=$(sed -n '/^\[workspace\.package\]/,/^\[/s/^version = "\(.*\)"$/\1/p' Cargo.toml)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version in Cargo.toml is $version."
            exit 1
          fi

  linux:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # A binary needs the glibc that it was linked with, here 2.35. GitHub is retiring its own 22.04 runners.
    container: ubuntu:22.04
    timeout-minutes: 60
    steps:
      - name: Install a C compiler and rustup
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends build-essential ca-certificates curl git
          curl --proto '=https' -sSf -o /tmp/rustup.sh https://sh.rustup.rs
          sh /tmp/rustup.sh -y --profile minimal --default-toolchain "$RUSTUP_TOOLCHAIN"
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
        env:
          DEBIAN_FRONTEND: noninteractive
      - uses: actions/checkout@v5
      - run: packaging/release
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  macos:
    needs: version
    strategy:
      matrix:
        runner: [macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: /bin/bash packaging/release
      - name: Check that the signature survives the archive
        run: |
          tar -xzf target/dist/*.tar.gz -C "$RUNNER_TEMP" --strip-components=1
          codesign --verify --strict "$RUNNER_TEMP/Bridgeview.app"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: builds
      - name: Combine and verify the checksums
        run: |
          mkdir dist
          mv builds/*/bridgeview* dist
          sort -k2 builds/*/SHA256SUMS >dist/SHA256SUMS
          cd dist
          sha256sum --check --strict SHA256SUMS
      - name: Create the release
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --prerelease="$PRERELEASE" \
            --title "Bridgeview ${GITHUB_REF_NAME#v}" \
            --notes "[How to install]($FILES/docs/install.md), and [what has changed]($FILES/CHANGELOG.md)."
        env:
          FILES: ${{ github.server_url }}/${{ github.repository }}/blob/${{ github.ref_name }}
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
