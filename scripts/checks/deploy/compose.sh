#!/usr/bin/env bash
# The Compose network mines, pays from its faucet, shows its explorer, and resyncs to an equal tip.
# shellcheck source=scripts/checks/deploy/sandbox.sh
source "$(dirname "$0")/sandbox.sh"

PATH=$RELEASE/bin:$PATH
explorer=http://127.0.0.1:9444
compose() { docker-compose --progress quiet --file "$RELEASE/deploy/compose.yaml" "$@"; }
show_state() { compose ps --all && compose logs --tail 8; }

build_image
export DOCKER_HOST=unix:///run/podman.sock ZPU_STEWARD_DEPTH=2
daemon podman podman system service --time 0 "$DOCKER_HOST"
eventually "Podman" test -S /run/podman.sock

compose up --detach
eventually "blocks, and the steward's pin" holds '.height >= 3 and .final_height >= 1' get "$explorer/v1/status"
for node in 1 2 3; do
    podman healthcheck run "zpu-node-$node-1"
    eventually "node $node to have both others" holds '.peers == 2' compose exec -T "node-$node" zpu-cli --json status
done
get "$explorer/" | grep -q '<title>' || fail "the explorer has no page"
holds '.accounts >= 1' get "$explorer/v1/stats"
! get "$explorer/v1/peers" 2>/dev/null || fail "the explorer shows the peers"

say "a newcomer gets coins from the faucet"
address=$(zpu-cli key new --unencrypted "$SCRATCH/newcomer.key")
zpu-cli faucet get http://127.0.0.1:9445/ --address "$address" --timeout 600
eventually "the coins" holds '.balance == "1000000000"' get "$explorer/v1/accounts/$address"

# Podman's name server can be silent for the first minute, which is longer than resync waits.
eventually "node 1's name to resolve" compose exec -T node-3 getent hosts node-1
say "a resync"
holds '.equal and .height >= 3' compose exec -T node-3 zpu-node --json resync --bootnodes node-1:9440

say "down and up again keep the chain and the keys"
block=$(get "$explorer/v1/blocks/1" | jq -r .hash)
compose down
compose up --detach
eventually "the same chain" holds ".hash == \"$block\"" get "$explorer/v1/blocks/1"
height=$(get "$explorer/v1/status" | jq .height)
eventually "a new pin" holds ".final_height > $height" get "$explorer/v1/status"
compose down --volumes
