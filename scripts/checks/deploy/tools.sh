# shellcheck shell=bash
# Installs what the checks of a deployment run. Nothing here starts a service.

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../lib.sh"

# use_conda_tools FOLDER PACKAGE...: puts programs from conda-forge on the path.
use_conda_tools() {
    local folder=$cache/$1
    if [[ ! -d $folder/bin ]]; then
        from_conda "$folder" "${@:2}" || return 1
    fi
    PATH=$folder/bin:$PATH
}

# Unpacks a Debian package into the cache, and puts its programs on the path.
use_unpacked() {
    unpack_package "$1" || return 1
    PATH=$cache/$1/usr/bin:$PATH
}

use_helm() { use_conda_tools helm-4.2 kubernetes-helm=4.2; }

use_prometheus() { use_unpacked prometheus; }

# Sets `debian_root` to a small Debian with systemd. It is the image's base, and the machine that
# the unit runs on.
use_debian_root() {
    debian_root=$cache/debian-bookworm
    [[ ! -d $debian_root ]] || return 0
    say "installing a small Debian into $debian_root"
    rm -rf "$debian_root.draft"
    # It mounts /proc and /sys, which the machine must not see.
    unshare --mount --propagation private debootstrap --variant=minbase \
        --include=systemd,systemd-sysv,dbus bookworm "$debian_root.draft" >/dev/null
    rm -rf "$debian_root.draft"/var/{cache/apt,lib/apt/lists}/* "$debian_root.draft"/usr/share/{doc,locale}
    mv "$debian_root.draft" "$debian_root"
}

use_everything() {
    need_packages aardvark-dns buildah catatonit containernetworking-plugins curl debootstrap \
        iproute2 iptables jq netavark openssl podman runc systemd-container
    use_helm
    use_prometheus
    use_unpacked containerd
    use_conda_tools kubernetes-1.34 kubernetes-{server,node,client}=1.34 etcd coredns docker-compose=5.5
    use_debian_root
}
