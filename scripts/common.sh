# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian keeps bpftool in sbin, which is not on a user's PATH.
export PATH="$PATH:/usr/sbin:/sbin"
export STSPY_TARGETS="${STSPY_TARGETS:-$HOME/.cache/st-spy/targets}"

say() {
    printf '== %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# as_root [NAME=VALUE]... COMMAND...
as_root() {
    if ((EUID == 0)); then
        env "$@"
    elif command -v sudo >/dev/null; then
        sudo env "$@"
    else
        die "this step needs root, and there is no sudo; run the script as root: $*"
    fi
}
