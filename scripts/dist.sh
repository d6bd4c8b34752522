#!/bin/sh
# Writes dist/nkeep-VERSION-ARCH-SYSTEM.tar.gz (.zip on Windows), which runs with no toolchain.
# On Windows, run it in Git Bash.
set -eu
cd "$(dirname "$0")/.."

# The archive is for other processors than this one.
unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS SOURCE_DATE_EPOCH
# Otherwise it would need the builder's version of macOS.
export MACOSX_DEPLOYMENT_TARGET=13.3
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target/dist}"
mkdir -p "$CARGO_TARGET_DIR" dist
build=$(cd "$CARGO_TARGET_DIR" && pwd)

host=$(rustc -vV | sed -n 's/^host: //p')
case $host in
    *-linux-gnu) system=linux features=portable,vulkan ;;
    *-windows-msvc) system=windows features=portable,vulkan ;;
    # Every Apple chip has Metal and the same dot products, so one file serves.
    aarch64-apple-darwin) system=macos features=metal ;;
    *) echo "error: there is no archive for $host; use \`make install\`" >&2 && exit 1 ;;
esac

if [ "$system" = linux ]; then
    VULKAN_SDK=$(scripts/vulkan-sdk.sh "$build/vulkan")
    # shellcheck disable=SC2016 # The loader expands it.
    export VULKAN_SDK CMAKE_PREFIX_PATH="$VULKAN_SDK" CMAKE_INSTALL_RPATH='$ORIGIN'
fi
# llama.cpp would link it for a downloader that nkeep does not use.
export CMAKE_DISABLE_FIND_PACKAGE_OpenSSL=ON

cargo build --release --locked --features "$features" \
    --message-format json-render-diagnostics >"$build/messages.json"
llama=$(sed -n '/"build-script-executed".*llama-cpp-sys-2/s/.*"out_dir":"\([^"]*\)".*/\1/p' \
    "$build/messages.json" | sed 's|\\\\|/|g')

name=nkeep-$(cargo pkgid | sed 's/.*[#@]//')-${host%%-*}-$system
root=$build/$name
rm -rf "$root"
mkdir -p "$root/bin" "$root/share/doc/nkeep"

case $system in
    linux)
        libraries=$root/lib/nkeep
        mkdir -p "$libraries"
        cp "$build/release/nkeep" "$root/bin/"
        # Under the names that the loader asks for. A minimal system has no OpenMP.
        cp -L "$llama"/lib*/lib*.so.[0-9] "$llama"/backends/*.so \
            "$(cc -print-file-name=libgomp.so.1)" "$libraries/"
        strip "$root/bin/nkeep" "$libraries"/*
        ;;
    windows)
        cp "$build/release/nkeep.exe" "$llama"/bin/*.dll "$llama"/backends/*.dll "$root/bin/"
        # Windows does not come with Visual C++'s runtime.
        for runtime in msvcp140 vcomp140 vcruntime140 vcruntime140_1; do
            cp "$SYSTEMROOT/System32/$runtime.dll" "$root/bin/"
        done
        ;;
    macos) cp "$build/release/nkeep" "$root/bin/" ;;
esac

scripts/install-manual.sh "$root/bin/nkeep" "$root"
cp -R README.md CHANGELOG.md LICENSE config.example.toml docs "$root/share/doc/nkeep/"
mkdir "$root/share/doc/nkeep/assets"
cp assets/*.svg "$root/share/doc/nkeep/assets/"
scripts/licences.sh "$features" >"$root/share/doc/nkeep/THIRD-PARTY-LICENCES"

if [ "$system" = windows ]; then
    archive=$PWD/dist/$name.zip
    rm -f "$archive"
    (cd "$build" && cmake -E tar cf "$archive" --format=zip "$name")
else
    archive=$PWD/dist/$name.tar.gz
    tar -czf "$archive" -C "$build" "$name"
fi
echo "Wrote $archive"
