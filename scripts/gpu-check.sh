#!/bin/sh
# Runs the engine's oracle tests and the benchmarks on this machine's GPU.
#
#   scripts/gpu-check.sh [MODEL.gguf]   build for the GPU, then check
#   scripts/gpu-check.sh --pack DIR     only build, into a folder for a host without Rust
#   DIR/gpu-check.sh [MODEL.gguf]       check, on that host
#
# Without a model it writes a random one with Qwen3-4B's shape (2.3 GB). A build without a GPU back
# end can load one that was compiled on the host: see docs/gpus.md.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

pack() {
    mkdir -p "$1"
    make -s -C "$here/.." programs >"$scratch/artifacts"
    for name in nkeep it waiting random_model; do
        program=$(grep "\"name\":\"$name\"" "$scratch/artifacts" |
            sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' | tail -n 1)
        cp "$program" "$1/$name"
    done
    cp "$0" "$1/"
}

if [ "${1:-}" = --pack ]; then
    pack "${2:?name the folder to pack into}"
    exit
fi
if [ ! -x "$here/nkeep" ]; then
    pack "$scratch/programs"
    here=$scratch/programs
fi

export NKEEP_HOME="$scratch/home"
"$here/nkeep" doctor | tee "$scratch/doctor"
if ! grep -q '^GPU  ' "$scratch/doctor"; then
    echo "No GPU can be used, so there is nothing to check." >&2
    exit 1
fi

status=0
"$here/it" engine:: --test-threads 1 || status=1
model=${1:-$scratch/random.gguf}
[ $# -gt 0 ] || "$here/random_model" "$model"
"$here/nkeep" bench -m "$model" --depth 4096
"$here/waiting" --nkeep "$here/nkeep" "$model" short cold prose deep
exit "$status"
