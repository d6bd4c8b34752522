#!/usr/bin/env bash
# Remakes the pictures in assets/ by chatting with a real model in a pseudo-terminal.
# Usage: scripts/screenshot.sh [MODEL [COLUMNS ROWS]]
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release
nkeep=${CARGO_TARGET_DIR:-$PWD/target}/release/nkeep
model=$("$nkeep" models pull "${1:-HuggingFaceTB/SmolLM2-360M-Instruct}" | tail -n 1)
cargo run --release --example screenshot -- "$nkeep" "$model" assets "${2:-120}" "${3:-35}"
