# shellcheck shell=bash
# What the scripts of this example share.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
build=${CARGO_TARGET_DIR:-$here/../../target}/wasmer
mkdir -p "$build"
build=$(cd "$build" && pwd -P)
# shellcheck source=../lib.sh
. "$here/../lib.sh"

# checks FOLDER: prints how many checks the pass removed from the functions kept there, and how many it found.
checks() {
    awk '{ found += $2; removed += $3 } END { print removed, found }' "$1"/*.counts
}

fail() {
    echo "error: $1" >&2
    exit 1
}
