#!/bin/sh
# Installs what the build needs and this machine lacks: cmake, make, a C++ compiler and libclang.
# Given the argument `vulkan`, it also installs the shader compiler and its headers.
# It is plain sh because Alpine has no bash.
set -eu
extra=${1:-}

has() { command -v "$1" >/dev/null 2>&1; }

fail() {
    echo "error: $*" >&2
    exit 1
}

exists() {
    for path; do
        [ -e "$path" ] && return
    done
    return 1
}

# bindgen needs the library and clang's own headers, which are packaged apart.
has_libclang() {
    [ -n "${LIBCLANG_PATH:-}" ] && return
    xcode=$(xcode-select -p 2>/dev/null || true)
    library='' headers=''
    for folder in "$(llvm-config --libdir 2>/dev/null || true)" \
        /usr/lib /usr/lib64 /usr/local/lib /usr/lib/*-linux-* /usr/lib*/llvm*/lib* \
        "$xcode"/usr/lib "$xcode"/Toolchains/*/usr/lib; do
        exists "$folder"/libclang.so* "$folder"/libclang-[0-9]*.so* "$folder"/libclang.dylib &&
            library=yes
        exists "$folder"/clang/*/include/stdbool.h && headers=yes
    done
    [ -n "$library" ] && [ -n "$headers" ]
}

find_missing() {
    missing=
    has cmake || missing="$missing cmake"
    has make || missing="$missing make"
    has "${CXX:-c++}" || missing="$missing c++"
    has_libclang || missing="$missing libclang"
    if [ "$extra" = vulkan ]; then
        has glslc || missing="$missing glslc"
        [ -d /usr/include/vulkan ] || missing="$missing vulkan-headers"
        [ -d /usr/include/spirv ] || missing="$missing spirv-headers"
    fi
}

package() {
    case $manager:$1 in
        apt-get:c++ | apk:c++) echo g++ ;;
        dnf:c++ | zypper:c++) echo gcc-c++ ;;
        pacman:c++) echo gcc ;;
        apt-get:libclang) echo libclang-dev ;;
        dnf:libclang | zypper:libclang) echo clang-devel ;;
        pacman:libclang) echo clang ;;
        apk:libclang) echo clang-dev ;;
        brew:c++ | brew:libclang) echo llvm ;;
        pacman:glslc | zypper:glslc) echo shaderc ;;
        apt-get:vulkan-headers) echo libvulkan-dev ;;
        dnf:vulkan-headers) echo vulkan-loader-devel ;;
        pacman:vulkan-headers) echo vulkan-headers vulkan-icd-loader ;;
        zypper:vulkan-headers) echo vulkan-devel ;;
        dnf:spirv-headers) echo spirv-headers-devel ;;
        *) echo "$1" ;;
    esac
}

has cargo || fail "Rust is not installed. Get it from https://rustup.rs, then run this again."

find_missing
[ -n "$missing" ] || exit 0

manager=
for candidate in apt-get dnf pacman zypper apk brew; do
    has "$candidate" && manager=$candidate && break
done
case $manager in
    apt-get) install="env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends" ;;
    dnf) install="dnf install -y" ;;
    pacman) install="pacman -S --needed --noconfirm" ;;
    zypper) install="zypper --non-interactive install" ;;
    apk) install="apk add" ;;
    brew) install="brew install" ;;
    *) fail "the build needs:$missing. Install these, then run this again." ;;
esac
for tool in $missing; do
    install="$install $(package "$tool")"
done

sudo=
if [ "$manager" != brew ] && [ "$(id -u)" != 0 ]; then
    has sudo || fail "the build needs:$missing. As root, run: $install"
    sudo="sudo "
fi

echo "The build needs:$missing" >&2
echo "  $sudo$install" >&2
if [ -t 0 ]; then
    printf 'Run this now? [Y/n] ' >&2
    read -r answer || answer=n
    case $answer in
        '' | [Yy] | [Yy][Ee][Ss]) ;;
        *) fail "nothing was installed. Install these yourself, then run this again." ;;
    esac
fi

# A new machine has no package lists. One broken source should not stop the install, though.
if [ "$manager" = apt-get ]; then
    $sudo apt-get update || true
fi
# shellcheck disable=SC2086 # These are lists of words.
$sudo $install || fail "the install failed. Install$missing yourself, then run this again."

find_missing
[ -z "$missing" ] ||
    fail "still cannot find:$missing. Check PATH, CXX and LIBCLANG_PATH, then run this again."
