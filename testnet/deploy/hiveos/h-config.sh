#!/usr/bin/env bash
# HiveOS sources this with the flight sheet in CUSTOM_* variables. It writes the miner's settings.

(
    umask 077
    printf '%s\n' "${CUSTOM_PASS:-x}" >"$CUSTOM_CONFIG_FILENAME.password"
    printf '%s\n' "${CUSTOM_USER_CONFIG-}" >"$CUSTOM_CONFIG_FILENAME.flags"
    # What JSON quotes, TOML reads.
    jq -nr --arg urls "$CUSTOM_URL" --arg user "$CUSTOM_TEMPLATE" --arg password "$CUSTOM_CONFIG_FILENAME.password" '
        ($user | split(".")) as $parts | {
            node: [$urls | scan("[^\\s,]+") | if test("://") then . else "stratum+tcp://" + . end],
            address: ($parts[0] // ""),
            rig: ($parts[1:] | join(".")),
            "stratum-password-file": $password
        } | to_entries[] | select(.value != "") | "\(.key) = \(.value | tojson)"' >"$CUSTOM_CONFIG_FILENAME"
)
