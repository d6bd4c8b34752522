#!/bin/sh
# scripts/install-manual.sh NKEEP PREFIX: writes the man page and completions under PREFIX/share.
set -eu
nkeep=$1 share=$2/share

write() {
    file=$share/$1
    shift
    mkdir -p "$(dirname "$file")"
    "$nkeep" "$@" >"$file"
}

write man/man1/nkeep.1 man
write bash-completion/completions/nkeep completions bash
write zsh/site-functions/_nkeep completions zsh
write fish/vendor_completions.d/nkeep.fish completions fish
write powershell/nkeep.ps1 completions powershell
