#!/usr/bin/env bash
# The image runs a node as a user without rights, and its health check follows the node's flags.
# shellcheck source=scripts/checks/deploy/sandbox.sh
source "$(dirname "$0")/sandbox.sh"

show_state() { podman logs node; }

build_image
[[ $(podman image inspect --format '{{.User}}' zpu) == 10001:10001 ]] || fail "the user is no number"
! podman run --rm --network none --entrypoint sh zpu -c 'command -v cc cargo' || fail "it has a compiler"

token=$(openssl rand -hex 16)
echo "$token" >"$SCRATCH/token"
podman run --detach --name node --network none --read-only --cap-drop ALL \
    --volume data:/var/lib/zpu --volume "$SCRATCH/token:/token:ro" \
    zpu --chain dev --bootstrap --api 0.0.0.0:9555 --api-token-file /token >/dev/null
eventually "a node with a token and another port to be healthy" podman healthcheck run node
! podman logs node 2>&1 | grep -F "$token" || fail "the token is in the log"

podman stop node >/dev/null
[[ $(podman inspect --format '{{.State.ExitCode}}' node) == 0 ]] || fail "the node did not stop cleanly"
! podman run --rm --network none --volume data:/var/lib/zpu --entrypoint zpu-cli zpu health ||
    fail "it is healthy with no node"
