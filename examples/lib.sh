# shellcheck shell=bash
# What the scripts that patch a client share. `build` names their build folder.

# crate_source NAME VERSION: has Cargo fetch that crate, and prints the folder of its files.
crate_source() {
    local package=$build/fetch/for-$1
    mkdir -p "$package"
    cat >"$package/Cargo.toml" <<EOF
workspace = {}
package = { name = "fetch", edition = "2024" }
lib = { path = "none.rs" }
dependencies = { $1 = { version = "=$2", default-features = false } }
EOF
    cargo metadata --quiet --format-version 1 --filter-platform host-tuple --manifest-path "$package/Cargo.toml" |
        grep -o "\"manifest_path\":\"[^\"]*/$1\(-[0-9][^\"/]*\)\{0,1\}/Cargo.toml\"" |
        sed 's/^"manifest_path":"//; s/\/Cargo.toml"$//'
}

# need COMMAND PACKAGE...: installs these Debian packages unless COMMAND succeeds.
need() {
    local probe=$1 root=()
    shift
    if eval "$probe" >/dev/null 2>&1; then return; fi
    if [ "$(id -u)" != 0 ]; then root=(sudo); fi
    echo "installing $*" >&2
    if ! { "${root[@]}" apt-get update && "${root[@]}" apt-get install -y --no-install-recommends "$@"; } >&2; then
        echo "error: could not install $*; install them, then try again" >&2
        exit 2
    fi
}
