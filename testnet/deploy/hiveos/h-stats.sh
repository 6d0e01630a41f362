#!/usr/bin/env bash
# HiveOS's agent sources this, and reads `khs` and `stats`.
# shellcheck disable=SC2034

# shellcheck source=/dev/null
source "$(dirname "${BASH_SOURCE[0]}")/h-manifest.conf"
khs=0
stats=null
if zpu_figures=$(curl --silent --fail --noproxy '*' --max-time 5 "http://$ZPU_STATS/"); then
    khs=$(jq '.attempts_per_s / 1000' <<<"$zpu_figures")
    # HiveOS matches rates to cards by the bus of an address such as 0000:1b:00.0, in decimal.
    stats=$(jq -c '
    def from_hex: explode | reduce .[] as $digit (0; 16 * . + $digit - (if $digit > 96 then 87 else 48 end));
    def bus_number: if . then split(":")[-2] | ascii_downcase | from_hex else null end;
    {
        hs: [.devices[].attempts_per_s],
        hs_units: "hs",
        temp: [.devices[] | .temperature_c // 0],
        fan: [.devices[] | .fan_percent // 0],
        bus_numbers: [.devices[].pci | bus_number],
        uptime: .uptime_s,
        ver: .version,
        ar: [.shares.valid, .shares.stale + .shares.invalid],
        algo: "fp8c"
    }' <<<"$zpu_figures")
fi
