#!/bin/sh
# Prints the back end to build: cuda, rocm, vulkan, metal or none.
# A toolkit counts only beside its driver, since its long compile would gain nothing without one.
set -u

has() { command -v "$1" >/dev/null 2>&1; }

has_nvcc() {
    has nvcc || [ -x "${CUDA_PATH:-/usr/local/cuda}/bin/nvcc" ] || [ -x /opt/cuda/bin/nvcc ]
}

has_hipcc() { has hipcc || [ -x "${ROCM_PATH:-/opt/rocm}/bin/hipcc" ]; }

has_vulkan_sdk() { "$(dirname "$0")/vulkan-sdk.sh" >/dev/null; }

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
