#!/bin/sh
# Prints the back end to build: cuda, rocm, vulkan, metal or none.
# A toolkit counts only beside its driver, since the program would not start without one.
set -u

has() { command -v "$1" >/dev/null 2>&1; }

has_nvcc() {
    has nvcc || [ -x "${CUDA_PATH:-/usr/local/cuda}/bin/nvcc" ] || [ -x /opt/cuda/bin/nvcc ]
}

has_hipcc() { has hipcc || [ -x "${ROCM_PATH:-/opt/rocm}/bin/hipcc" ]; }

# llama.cpp's shaders need glslc, the SPIR-V headers and newer Vulkan headers than Debian 12's.
has_vulkan_sdk() {
    include=${VULKAN_SDK:-/usr}/include
    has glslc && [ -d "$include/spirv" ] &&
        grep -qs VK_EXT_layer_settings "$include/vulkan/vulkan_core.h"
}

if [ "$(uname -sm)" = "Darwin arm64" ]; then
    echo metal
elif has_nvcc && has nvidia-smi; then
    echo cuda
elif has_hipcc && [ -e /dev/kfd ]; then
    echo rocm
elif has_vulkan_sdk && { [ -d /dev/dri ] || has nvidia-smi; }; then
    echo vulkan
else
    echo none
fi
