#!/bin/sh
# scripts/licences.sh FEATURES: prints the licences of what a build with these features contains.
set -eu

echo "The archive for Linux holds GCC's libgomp, under the GPL 3 with the GCC Runtime Library Exception."
echo "Its source is at https://gcc.gnu.org."

cargo tree --locked --features "$1" --edges normal,no-proc-macro --prefix none --format '{p} {l}' |
    sed '1d; s/ (\*)$//' | sort -u | while read -r crate version licence; do
    printf '\n==== %s %s (%s)\n\n' "$crate" "$version" "$licence"
    for source in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate-${version#v}"; do
        find "$source" -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
            ! -name '*.rs' ! -name '*.cmake' -exec cat {} +
        # llama.cpp's JSON library has its notice in its header.
        grep -hs -m2 SPDX- "$source/llama.cpp/vendor/nlohmann/json.hpp" || true
    done
done
