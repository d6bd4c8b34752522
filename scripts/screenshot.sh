#!/usr/bin/env bash
# Remakes the pictures in assets/ by chatting with real models in a pseudo-terminal.
# Usage: scripts/screenshot.sh [MODEL [SCENE...]]
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release
nkeep=${CARGO_TARGET_DIR:-$PWD/target}/release/nkeep
pull() { "$nkeep" models pull "$1" | tail -n 1; }
model=$(pull "${1:-HuggingFaceTB/SmolLM2-360M-Instruct}")
vision_model=$(pull HuggingFaceTB/SmolVLM-256M-Instruct)
tool_model=$(pull ibm-granite/granite-4.0-350m)
cargo run --release --example screenshot -- \
    "$nkeep" "$model" "$vision_model" "$tool_model" assets "${@:2}"
