# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/zpu
PATH=$PATH:$HOME/.cargo/bin

say() { printf '== %s\n' "$*" >&2; }

# Installs those of these Debian packages that are missing. Elsewhere it only names them.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "make sure that this system has what Debian calls: $*"
        return
    fi
    local package missing=() sudo=()
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed' ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# Exports ZPU_SHARED and ZPU_REFERENCE_PYTHON, or fails if the outside vectors and the independent
# miner are not at hand.
use_reference() {
    local shared=${ZPU_SHARED:-$PWD/../shared} venv=$cache/reference-venv
    [[ -f $shared/reference/fp8c.py ]] || return 1
    if ! "$venv/bin/python" -c 'import numpy, onnx, onnxruntime' 2>/dev/null; then
        need_packages python3-venv
        { python3 -m venv --clear "$venv" && "$venv/bin/pip" install --quiet numpy onnx onnxruntime; } || exit 1
    fi
    export ZPU_SHARED=$shared ZPU_REFERENCE_PYTHON=$venv/bin/python
}
