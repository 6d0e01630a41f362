#!/usr/bin/env bash
# Under a real systemd, installed by the manual's commands: the unit mines, outlives a hang-up, stops
# for good on a wrong config, and is backed up by its timer.
# shellcheck source=scripts/checks/deploy/sandbox.sh
source "$(dirname "$0")/sandbox.sh"

root=$SCRATCH/machine
cp --archive "$DEBIAN_ROOT" "$root"
cp --archive "$RELEASE" "$root/root/archive"
# Both would set values of the whole machine.
ln -s /dev/null "$root/etc/systemd/system/systemd-sysctl.service"
ln -s /dev/null "$root/etc/systemd/system/systemd-binfmt.service"
daemon nspawn systemd-nspawn --boot --directory "$root" --register=no --keep-unit \
    --resolv-conf=off --link-journal=no --console=passive
nspawn=$!

inside() {
    local init
    init=$(pgrep --parent "$nspawn" --exact systemd)
    nsenter --target "$init" --all env --ignore-environment --chdir /root/archive \
        PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root "$@"
}
show_state() { inside journalctl --no-pager --lines 30 --unit 'zpu-*'; }
unit_has() { [[ $(inside systemctl show --value --property "$1" zpu-node) == "$2" ]]; }
configure() { sed --in-place "$1" "$root/etc/zpu/config.toml"; }

# as_printed HEADING: runs the first block of commands under this heading of the manual.
as_printed() {
    local commands
    commands=$(sed -n "/^#* $1\$/,/^\`\`\`\$/p" "$RELEASE/docs/service.md" | sed '1,/^```sh$/d; $d')
    [[ -n $commands ]] || fail "the manual has no commands under $1"
    inside sh -ec "$commands"
}

eventually "systemd" inside systemctl is-active multi-user.target
as_printed "A service"
address=$("$RELEASE/bin/zpu-cli" key new --unencrypted "$SCRATCH/miner.key")
configure "s/^chain = .*/chain = \"dev\"\nbootstrap = true\nmine = true\ncoinbase = \"$address\"/"
configure 's/^\[mining\]/&\nthreads = 1\nmax-rate = 5000/'
inside systemctl enable --now zpu-node
eventually "blocks" holds '.height >= 3' inside zpu-cli --json status

say "the timer makes backups, and keeps the latest three"
mkdir -p "$root/etc/systemd/system/zpu-backup.timer.d"
printf '[Timer]\nOnCalendar=\nOnCalendar=*:*:0/4\nAccuracySec=100ms\n' \
    >"$root/etc/systemd/system/zpu-backup.timer.d/often.conf"
as_printed "Backups"
backups() { find "$root/var/lib/zpu-backups" -maxdepth 1 -name 'backup-2*' -printf '%f\n' | sort; }
has_backups() { (($(backups | wc -l) == $1)); }
eventually "three backups" has_backups 3
oldest=$(backups | head -n 1)
eventually "the oldest to go" test ! -e "$root/var/lib/zpu-backups/$oldest"
inside systemctl stop zpu-backup.timer
eventually "three to be left" has_backups 3
inside runuser -u zpu -- zpu-node --chain dev --data-dir "/var/lib/zpu-backups/$(backups | tail -n 1)" db check

say "a hang-up"
inside systemctl kill --kill-whom main --signal HUP zpu-node
eventually "the restart" unit_has NRestarts 1
eventually "the node" holds '.height >= 3' inside zpu-cli --json status

# stops_for_good CHANGE WORDS: with this change to its config, the unit fails once and says the words.
stops_for_good() {
    cp "$root/etc/zpu/config.toml" "$SCRATCH/config.toml"
    configure "$1"
    inside systemctl restart zpu-node
    # A unit that is going to be restarted is "activating", and never "failed".
    eventually "the unit to stop for good" unit_has ActiveState failed
    unit_has ExecMainStatus 2 || fail "the exit status is not 2"
    inside journalctl --no-pager --unit zpu-node | grep -F -- "$2"
    cp "$SCRATCH/config.toml" "$root/etc/zpu/config.toml"
}
stops_for_good 's/^log-level/log-levle/' log-levle
stops_for_good 's|^chain = .*|chain = "/etc/zpu/missing.toml"|' missing.toml

say "another data folder"
inside install -d -o zpu /srv/zpu
configure 's|^data-dir = .*|data-dir = "/srv/zpu"|'
inside systemctl restart zpu-node
eventually "the cure to be named" inside sh -c 'journalctl --unit zpu-node | grep ReadWritePaths'
mkdir "$root/etc/systemd/system/zpu-node.service.d"
printf '[Service]\nReadWritePaths=/srv/zpu\n' >"$root/etc/systemd/system/zpu-node.service.d/folder.conf"
inside sh -c 'systemctl daemon-reload && systemctl restart zpu-node'
eventually "the node to run there" test -e "$root/srv/zpu/dev/node.json"
