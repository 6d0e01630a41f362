# shellcheck shell=bash
# What each part begins with, as the first process of new namespaces. It hides the places that its
# daemons write to, so that the machine stays as it is.

set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../lib.sh"

fail() { say "error: $*" && exit 1; }

(($$ == 1)) || fail "run this through scripts/check-deploy"
: "${ARCHIVE:?}" "${RELEASE:?}" "${SCRATCH:?}" "${DEBIAN_ROOT:?}"
unset "${!ZPU_@}" http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
export HOME=$SCRATCH/home TMPDIR=$SCRATCH/tmp
mkdir "$HOME" "$TMPDIR"

ip link set lo up
mount -t tmpfs tmpfs /run
for folder in /var/lib /var/log /var/cache /opt; do
    mkdir -p "$SCRATCH/root$folder"
    mount --bind "$SCRATCH/root$folder" "$folder"
done
# Volumes and network namespaces are mounted in these, by one daemon for another.
mount --make-rshared /run
mount --make-rshared /var/lib

# Without the hierarchies that limit memory and time, containers stay under our own limits. The
# others are mounted again, so that their root is our own cgroup.
umount --recursive /sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
mkdir /sys/fs/cgroup/{systemd,unified,pids,devices,freezer}
mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
for controller in pids devices freezer; do
    mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
done

# eventually WHAT COMMAND...: runs the command until it succeeds, for up to ten minutes.
eventually() {
    local deadline=$((SECONDS + 600))
    say "waiting for $1"
    until "${@:2}" >"$SCRATCH/last-try.log" 2>&1; do
        ((SECONDS < deadline)) || fail "never true: ${*:2}"$'\n'"$(tail -n 20 "$SCRATCH/last-try.log")"
        sleep 2
    done
}

# daemon NAME COMMAND...: starts it in the background, with its output in NAME.log.
daemon() { "${@:2}" >"$SCRATCH/$1.log" 2>&1 & }

# holds FILTER COMMAND...: whether jq's filter is true of the JSON that the command prints.
holds() { "${@:2}" | jq --exit-status "$1" >/dev/null; }

get() { curl --silent --show-error --fail --max-time 20 "$@"; }

# A part may define `show_state`, to say more about a failure.
show_state() { :; }
on_exit() {
    local status=$?
    ((status != 0)) || return 0
    set +e
    show_state >&2
    tail -n 8 "$SCRATCH"/*.log >&2
    exit "$status"
}
trap on_exit EXIT

# Sets Podman up, and builds the image as a release does.
build_image() {
    export CONTAINERS_CONF=$SCRATCH/containers.conf BUILDAH_ISOLATION=chroot
    # Health checks are run by hand here, and not by timers of systemd.
    export DISABLE_HC_SYSTEMD=true
    cat >"$CONTAINERS_CONF" <<'END'
[containers]
default_ulimits = []
pids_limit = 0
log_driver = "k8s-file"

[network]
network_backend = "netavark"

[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
END
    tar --create --directory "$DEBIAN_ROOT" . | podman import --quiet - localhost/base >/dev/null
    ZPU_IMAGE_BASE=localhost/base scripts/pack-image "$ARCHIVE" >"$SCRATCH/build.log" 2>&1
}
