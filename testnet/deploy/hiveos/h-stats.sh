#!/usr/bin/env bash
# HiveOS's agent sources this, and reads `khs` and `stats`.
# shellcheck disable=SC2034

# shellcheck source=/dev/null
source "$(dirname "${BASH_SOURCE[0]}")/h-manifest.conf"
khs=0
stats=null
if zpu_figures=$(curl --silent --fail --noproxy '*' --max-time 5 "http://$ZPU_STATS/"); then
    khs=$(jq '.attempts_per_s / 1000' <<<"$zpu_figures")
    stats=$(jq -c '{
        hs: [.devices[].attempts_per_s],
        hs_units: "hs",
        temp: [.devices[] | .temperature_c // 0],
        uptime: .uptime_s,
        ver: .version,
        ar: [.shares.valid, .shares.stale + .shares.invalid],
        algo: "fp8c"
    }' <<<"$zpu_figures")
fi
