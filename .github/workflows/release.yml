# Builds the archives for a tag such as v0.2.0, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUST_VERSION: "1.95"
  VULKAN_VERSION: 1.4.328.1

defaults:
  run:
    shell: bash

jobs:
  archive:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The archive needs the glibc that it was built with, so this one is old.
          - { system: linux, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { system: macos, runner: macos-15 }
          - { system: windows, runner: windows-2022 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5

      - name: Install Rust
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal --no-self-update
          rustup default "$RUST_VERSION"

      # Its shader compiler is newer than Debian's, and builds the shaders for matrix cores.
      - name: Install the Vulkan SDK for Linux
        if: matrix.system == 'linux'
        run: |
          scripts/install-deps.sh
          curl -fL "https://sdk.lunarg.com/sdk/download/$VULKAN_VERSION/linux/vulkansdk-linux-x86_64-$VULKAN_VERSION.tar.xz" |
            tar -xJ -C /opt
          echo "VULKAN_SDK=/opt/$VULKAN_VERSION/x86_64" >>"$GITHUB_ENV"
          echo "/opt/$VULKAN_VERSION/x86_64/bin" >>"$GITHUB_PATH"

      - name: Install the Vulkan SDK for Windows
        if: matrix.system == 'windows'
        run: |
          curl -fLo vulkan.exe "https://sdk.lunarg.com/sdk/download/$VULKAN_VERSION/windows/vulkansdk-windows-X64-$VULKAN_VERSION.exe"
          ./vulkan.exe --accept-licenses --default-answer --confirm-command install
          echo "VULKAN_SDK=C:/VulkanSDK/$VULKAN_VERSION" >>"$GITHUB_ENV"
          echo "C:/VulkanSDK/$VULKAN_VERSION/Bin" >>"$GITHUB_PATH"
          # The shader generator's paths would pass Windows' limit of 260 characters.
          echo "CARGO_TARGET_DIR=C:/t" >>"$GITHUB_ENV"

      - run: scripts/dist.sh

      - name: Chat with the unpacked archive
        run: |
          mkdir unpacked
          cd unpacked
          cmake -E tar xf ../dist/nkeep-*
          mv nkeep-* nkeep
          nkeep/bin/nkeep doctor
          nkeep/bin/nkeep ask -m HuggingFaceTB/SmolLM2-135M-Instruct --device none --temp 0 \
            "What is the capital of France?" </dev/null | grep Paris

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: dist/*

  release:
    if: github.ref_type == 'tag'
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true

      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum nkeep-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --notes "CHANGELOG.md lists the changes and the upgrade steps." \
            nkeep-* SHA256SUMS
