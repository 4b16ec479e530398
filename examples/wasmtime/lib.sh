# shellcheck shell=bash
# What the scripts of this example share.

example=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
build=${CARGO_TARGET_DIR:-$example/../../target}/wasmtime
mkdir -p "$build"
build=$(cd "$build" && pwd -P)
# shellcheck disable=SC2034
runner=$build/release/clif-prove-wasmtime
# shellcheck source=../lib.sh
. "$example/../lib.sh"

# lock NAME: waits for other scripts that build NAME, and keeps them out until this shell ends.
lock() {
    exec 9>"$build/$1.lock"
    if command -v flock >/dev/null; then flock 9; fi
}
