#!/usr/bin/env bash
# The Helm chart on a real API server and kubelet, under the `restricted` pod security level.
# shellcheck source=scripts/checks/deploy/sandbox.sh
source "$(dirname "$0")/sandbox.sh"
# shellcheck source=scripts/checks/deploy/cluster.sh
source scripts/checks/deploy/cluster.sh

PATH=$RELEASE/bin:$PATH
chart=$RELEASE/deploy/helm/zpu
show_state() {
    kubectl get pods
    kubectl events | tail -n 15
    kubectl logs --prefix --tail 8 --selector app.kubernetes.io/name=zpu
}

# cli POD WORD...: zpu-cli in a node's pod.
cli() { kubectl exec "$1" -- zpu-cli --json "${@:2}"; }
address_of() { kubectl get pod "$1" --output 'jsonpath={.status.podIP}'; }
of_each_node() { for node in 0 1 2; do cli "zpu-node-$node" status | jq -r "$1"; done; }
have_one_tip() { [[ $(of_each_node .best_hash | uniq --count) =~ ^\ *3\ [0-9a-f]{64}$ ]]; }
are_ready() {
    holds "[.items[] | .metadata.deletionTimestamp == null and .status.containerStatuses[0].ready] == [range($1) | true]" \
        kubectl get pods --output json
}

build_image
start_cluster
add_volumes 5
kubectl create namespace zpu
kubectl label namespace zpu pod-security.kubernetes.io/{enforce,warn}=restricted
kubectl config set-context --current --namespace zpu
! kubectl run root --image zpu --dry-run=server 2>/dev/null || fail "the level is not enforced"

say "the default values"
helm install zpu "$chart"
eventually "three nodes and two rigs" are_ready 5
eventually "blocks, and a mesh" holds '.height >= 5 and .peers == 2' cli zpu-node-2 status
eventually "one tip" have_one_tip
token=$(kubectl exec zpu-node-0 -- cat /tmp/token)
eventually "both rigs to mine" holds '[.rigs[] | select(.state == "mining")] | length == 2' \
    get --header "Authorization: Bearer $token" "http://$(address_of zpu-node-0):9441/v1/mining"
node=http://$(address_of zpu-node-1):9441
get --header 'Host: zpu-node.zpu.svc' "$node/ready" >/dev/null
! get "$node/v1/peers" 2>/dev/null || fail "the API is open to other pods"

peer_ids=$(of_each_node .peer_id)
block=$(cli zpu-node-0 block 5 | jq -r .hash)
has_kept_everything() {
    local height
    eventually "every pod" are_ready 5
    [[ $(of_each_node .peer_id) == "$peer_ids" ]] || fail "a peer id has changed"
    holds ".hash == \"$block\"" cli zpu-node-0 block 5 || fail "the chain is another"
    height=$(cli zpu-node-0 status | jq .height)
    eventually "new blocks" holds ".height > $height + 1 and .peers == 2" cli zpu-node-0 status
    eventually "one tip" have_one_tip
}

say "a deleted pod, and then all three at once, so that no peer has the chain"
# kubectl can wait for ever for the end of a pod whose name a new one has taken.
kubectl delete --wait=false pod zpu-node-0
has_kept_everything
kubectl delete --wait=false pod zpu-node-{0,1,2}
has_kept_everything

say "an upgrade"
helm upgrade zpu "$chart" --set 'nodes.flags={--prune,768}' --wait --timeout 10m >/dev/null
kubectl get pod zpu-node-0 --output yaml | grep -q -- --prune || fail "the pod was not replaced"
has_kept_everything
helm uninstall zpu --wait >/dev/null
(($(kubectl get persistentvolumeclaims --output name | wc -l) == 3)) || fail "the volumes went with it"

say "every part, with its secrets"
cd "$SCRATCH"
steward=$(ZPU_PASSPHRASE=sesame-steward zpu-cli key new steward.key)
faucet=$(zpu-cli key new --unencrypted faucet.key)
token=$(openssl rand -hex 16)
{ echo "steward = \"$steward\"" && zpu-node --chain dev genesis show; } >spec.toml
kubectl create secret generic zpu-steward --from-file key=steward.key --from-literal passphrase=sesame-steward
kubectl create secret generic zpu-faucet --from-file key=faucet.key
kubectl create secret generic zpu-token --from-literal "token=$token"
kubectl create secret generic zpu-stratum --from-literal password=sesame-rigs
# A ServiceMonitor needs the Prometheus Operator's definition, which is not here.
helm install all "$chart" --values "$chart/examples/community.yaml" --set-file spec=spec.toml \
    --set "rigs.address=$faucet,nodes.replicas=1,rigs.cpu.replicas=1,steward.depth=2" \
    --set serviceMonitor.enabled=false >/dev/null
eventually "a node, a rig, the faucet and the steward" are_ready 4
node=$(address_of all-node-0)
eventually "the steward's pin" holds '.final_height >= 2' get "http://$node:9444/v1/status"
get --header "Authorization: Bearer $token" "http://$node:9441/metrics" | grep '^zpu_height '
zpu-cli faucet get "http://$(address_of all-faucet-0):9445/faucet/" --timeout 600 \
    --address "$(zpu-cli key new --unencrypted newcomer.key)"
{ helm get all all && kubectl logs --tail -1 --selector app.kubernetes.io/instance=all; } >visible.txt
! grep -F -e sesame- -e "$token" visible.txt || fail "a secret is in a manifest or a log"

say "rigs for GPU machines, of which there is none"
helm template rigs "$chart" --values "$chart/examples/gpu-rigs.yaml" --set "rigs.address=$faucet" |
    kubectl apply --warnings-as-errors --validate=strict --dry-run=server --filename -
