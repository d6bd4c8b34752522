#!/bin/sh
# scripts/vulkan-sdk.sh [FOLDER]: prints the prefix of Vulkan and SPIR-V headers that llama.cpp can
# use, or fails. Given FOLDER, it installs what is missing: from the system's packages, and where
# their headers are too old, as Debian 12's are, from conda-forge into FOLDER.
set -eu

print_if_usable() {
    for prefix in "${VULKAN_SDK:-/usr}" "$@"; do
        if command -v glslc >/dev/null && [ -d "$prefix/include/spirv" ] &&
            grep -qs VK_EXT_layer_settings "$prefix/include/vulkan/vulkan_core.h"; then
            echo "$prefix"
            exit
        fi
    done
}

print_if_usable "$@"
[ $# -gt 0 ] || exit 1

"$(dirname "$0")/install-deps.sh" vulkan >&2
print_if_usable "$1"

if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --no-deps --prefix "$1" --channel conda-forge \
        libvulkan-headers libvulkan-loader spirv-headers >&2
    print_if_usable "$1"
fi
echo "error: this system's Vulkan headers are too old for llama.cpp. Set VULKAN_SDK to LunarG's SDK," \
    "or install micromamba to have them fetched, then run this again." >&2
exit 1
