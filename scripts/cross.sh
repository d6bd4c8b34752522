#!/bin/sh
# Runs a cargo command for Arm Linux under qemu, or for Windows under Wine. For example:
#   scripts/cross.sh arm test --test it engine::
#   scripts/cross.sh windows run -- doctor
# docs/development.md lists the packages that it needs.
set -eu
cd "$(dirname "$0")/.."

case ${1:-}:${2:-} in
    arm:?*)
        target=aarch64-unknown-linux-gnu
        export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
        export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='qemu-aarch64 -cpu neoverse-n1'
        export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
        export GGML_CPU_ARM_ARCH=armv8.2-a+dotprod+fp16
        ;;
    windows:?*)
        target=x86_64-pc-windows-gnu
        export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
        # MinGW's DLLs.
        compiler=x86_64-w64-mingw32-g++
        WINEPATH=$(dirname "$($compiler -print-file-name=libstdc++-6.dll)")
        WINEPATH="$WINEPATH;$(dirname "$($compiler -print-file-name=libwinpthread-1.dll)")"
        export WINEPATH WINEDEBUG=-all
        # For this target, libclang does not find its own stdbool.h.
        BINDGEN_EXTRA_CLANG_ARGS_x86_64_pc_windows_gnu="-idirafter $($compiler -print-file-name=include)"
        export BINDGEN_EXTRA_CLANG_ARGS_x86_64_pc_windows_gnu
        # A cross-build has no vector instructions unless it is given them.
        export GGML_SSE42=ON GGML_AVX=ON GGML_AVX2=ON GGML_BMI2=ON GGML_FMA=ON GGML_F16C=ON
        ;;
    *)
        echo "usage: scripts/cross.sh arm|windows CARGO_COMMAND [ARGUMENTS]" >&2
        exit 2
        ;;
esac
command=$2
shift 2
exec cargo "$command" --release --locked --target "$target" "$@"
