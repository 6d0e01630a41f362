#!/usr/bin/env bash
# HiveOS runs this to mine.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source h-manifest.conf

mkdir -p "$(dirname "$CUSTOM_LOG_BASENAME")"
mapfile -t flags < <(xargs -r -n 1 printf '%s\n' <"$CUSTOM_CONFIG_FILENAME.flags")
exec ./zpu-cli mine --config "$CUSTOM_CONFIG_FILENAME" --stats "$ZPU_STATS" "${flags[@]}" \
    > >(tee -ia "$CUSTOM_LOG_BASENAME.log") 2>&1
