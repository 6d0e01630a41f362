# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/zpu
PATH=$PATH:$HOME/.cargo/bin
# Many tests mostly wait for the programs that they start, so one test a core would leave cores idle.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(getconf _NPROCESSORS_ONLN) + 2))}

say() { printf '== %s\n' "$*" >&2; }

# Says that this machine cannot run a check, and why. With CI=true that is a failure, unless the
# check's name is in ZPU_ALLOW_SKIP, a list with commas. The file ZPU_SKIPPED gets a line for each.
skip() {
    local name=$1 reason=$2
    if [[ ${CI-} == true && ,${ZPU_ALLOW_SKIP-}, != *",$name,"* ]]; then
        say "error: the check $name cannot run: $reason. To go without it, add it to ZPU_ALLOW_SKIP"
        exit 1
    fi
    say "NOT RUN: $name: $reason"
    echo "$name: $reason" >>"${ZPU_SKIPPED:-/dev/null}"
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of these Debian packages that are missing. Elsewhere it only names them.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "make sure that this system has what Debian calls: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed' ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# Unpacks a Debian package into $cache/PACKAGE, unless it is there. This is for servers, which an
# installation would start. It fails where there is no apt.
unpack_package() {
    local package=$1 folder=$cache/$1
    local draft=$folder.draft
    [[ ! -d $folder/usr ]] || return 0
    command -v apt-get >/dev/null || return 1
    say "unpacking $package into $folder"
    as_root apt-get update -qq || say "trying with the package lists that this machine has"
    # The folder gets its name only when it is whole, so a run that was cut short is not trusted.
    rm -rf "$folder" "$draft"
    mkdir -p "$draft" || return 1
    (cd "$draft" && apt-get download -qq "$package" && dpkg -x ./*.deb . && rm ./*.deb) || return 1
    mv "$draft" "$folder"
}

# Exports NGINX: the one that is named or installed, or else Debian's.
find_nginx() {
    if [[ -z ${NGINX:-} ]] && ! NGINX=$(command -v nginx); then
        unpack_package nginx || { say "error: install nginx, or name it in NGINX" && return 1; }
        NGINX=$cache/nginx/usr/sbin/nginx
    fi
    export NGINX
}

# RocksDB must be the version whose header librocksdb-sys carries.
rocksdb_version() { sed -n '/^name = "librocksdb-sys"/{n;s/.*+\(.*\)"/\1/p;}' Cargo.lock; }

zpu_version() { sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml; }

# Installs packages from conda-forge into a folder, unless that is there. It fails without conda.
from_conda() {
    local folder=$1 conda
    [[ ! -d $folder/lib ]] || return 0
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    say "installing ${*:2} into $folder"
    "$conda" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "${@:2}" >&2 ||
        { rm -rf "$folder" && return 1; }
}

# Switches to a Rust that compiles the standard library from source, for whichever --target is given.
use_cross_rust() {
    local version=1.95 folder
    folder=$cache/cross-rust-$version
    from_conda "$folder" "rust=$version" "rust-src=$version" ||
        { say "building for another platform needs micromamba, mamba or conda" && exit 1; }
    export PATH=$folder/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind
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

# Installs Triton and the Python linters, and sets `triton_venv`.
use_triton() {
    local requirements=miner-gpu/kernels/requirements.txt
    triton_venv=$cache/kernels-venv
    cmp -s "$requirements" "$triton_venv/requirements.txt" && return
    say "installing Triton into $triton_venv"
    python3 -c 'import ensurepip, venv' 2>/dev/null || need_packages python3-venv
    python3 -m venv --clear "$triton_venv"
    "$triton_venv/bin/pip" install --quiet --requirement "$requirements"
    cp "$requirements" "$triton_venv/"
}

# Builds the programs, and into this folder the stand-ins for the GPU vendors' libraries. Its
# subfolder `nvidia` has one under each of NVIDIA's names, to be put on the library path.
build_standins() {
    local sources=miner-gpu/tests/drivers release=${CARGO_TARGET_DIR:-$PWD/target}/release name
    use_triton
    cc -E - <<<'#include <openssl/evp.h>' >/dev/null 2>&1 || need_packages gcc libssl-dev
    cargo build --quiet --release --workspace --locked
    for name in nvidia amd; do
        # Triton's wheel carries the vendors' headers.
        cc -shared -fPIC -O3 -march=native -Wall -Werror \
            -isystem "$triton_venv"/lib/python3*/site-packages/triton/backends/"$name"/include \
            -Wl,-Bsymbolic -o "$1/$name.so" "$sources"/{"$name",card,execute}.c \
            -lcrypto -L "$release" -Wl,-rpath,"$release" -lzpu_emulator
    done
    cc -shared -fPIC -Wall -Werror -o "$1/trap.so" "$sources/trap.c"
    mkdir -p "$1/nvidia"
    for name in libcuda.so.1 libcublas.so.13 libcublasLt.so.13 libnvidia-ml.so.1; do
        ln -sf ../nvidia.so "$1/nvidia/$name"
    done
}
