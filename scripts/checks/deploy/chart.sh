#!/usr/bin/env bash
# Checks the Helm chart without a cluster: what it renders, and which values it refuses.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../lib.sh"

chart=testnet/deploy/helm/zpu
address=tzpu1qp6ddyj6uw8n7kse75ec9up9w530j64e2qmgzcl2a50ss8f9dftdyalaa58
gpu_rigs=(--values "$chart/examples/gpu-rigs.yaml" --set "rigs.address=$address")
community=(--values "$chart/examples/community.yaml" --set "rigs.address=$address"
    --set-file spec=testnet/scenarios/upgrade-spec.toml)

fail() { say "error: $*" && exit 1; }

# renders KINDS VALUE...: the chart passes the linter, and has just these kinds of objects.
renders() {
    local kinds
    helm lint --strict --quiet "$chart" "${@:2}"
    rendered=$(helm template zpu "$chart" "${@:2}")
    kinds=$(sed -n 's/^kind: //p' <<<"$rendered" | sort -u | xargs)
    [[ $kinds == "$1" ]] || fail "the chart has $kinds, and not $1"
}

has() { grep -qF -- "$1" <<<"$rendered" || fail "the manifests lack $1"; }

lacks() { ! grep -qF -- "$1" <<<"$rendered" || fail "the manifests have $1"; }

# refuses WORDS VALUE...: the error has these words.
refuses() {
    local error
    ! error=$(helm template zpu "$chart" "${@:2}" 2>&1) || fail "the chart takes ${*:2}"
    [[ $error == *"$1"* ]] || fail "for ${*:2} the error lacks '$1': $error"
}

say "the Helm chart"
grep -qx "appVersion: $(zpu_version)" "$chart/Chart.yaml" || fail "the chart's appVersion is not ours"

renders "Deployment Service StatefulSet"
has "--bootstrap"
has "--node=stratum+tcp://zpu-node-0.zpu-node:9442,stratum+tcp://zpu-node-1.zpu-node:9442,"

renders "DaemonSet Service" "${gpu_rigs[@]}"
has '"nvidia.com/gpu":1'
has "--backend=gpu"
lacks "--max-rate"

renders "ConfigMap Deployment Ingress Service ServiceMonitor StatefulSet" "${community[@]}"
has "--faucet-url=https://testnet.example.org/faucet/"

# A node that joins must not mine a chain of its own meanwhile.
renders "Service StatefulSet" --set chain=testnet,bootnodes='{a.example:9440}',rigs.cpu.replicas=0
lacks "--bootstrap"

# Helm writes large numbers with an exponent, and Kubernetes replaces variables in arguments.
# shellcheck disable=SC2016
renders "Deployment Service StatefulSet" --set-json 'rigs.cpu.maxRate=2000000,nodes.flags=["$(A): #",3000000]'
has '"3000000"'
has "--max-rate=2000000"
# shellcheck disable=SC2016
has '"$$(A): #"'

refuses "replica" --set nodes.replica=3
refuses "/nodes/replicas" --set nodes.replicas=-1
refuses "/nodes/storage" --set-string nodes.storage=10
refuses "/rigs/address" --set rigs.address=0xabc
refuses "/rigs/nodes/0" --set 'rigs.nodes={stratum+tcp://rig:password@a.example:9442}'
refuses "/chain" --set chain=mainnet
refuses "/faucet/keySecret" --set faucet.enabled=true
refuses "/ingress/host" --set ingress.enabled=true
refuses "set rigs.address" --values "$chart/examples/gpu-rigs.yaml"
refuses "set bootnodes" --set "chain=testnet,rigs.address=$address"
refuses "private dev chain" "${gpu_rigs[@]}" --set nodes.replicas=1
refuses "nodes.tokenSecret" --set serviceMonitor.enabled=true
