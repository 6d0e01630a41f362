#!/usr/bin/env bash
# A real Prometheus scrapes a node and a rig, and every query of the dashboard returns data. The
# node's card is a stand-in, which has a power draw and a temperature.
# shellcheck source=scripts/checks/deploy/sandbox.sh
source "$(dirname "$0")/sandbox.sh"

PATH=$RELEASE/bin:$PATH
prometheus=http://127.0.0.1:9090
query() { get "$prometheus/api/v1/query" --data-urlencode "query=$1"; }
has_data() { holds '.data.result | any(.value[1] != "NaN")' query "$1"; }

address=$(zpu-cli key new --unencrypted "$SCRATCH/miner.key")
faucet=$(zpu-cli key new --unencrypted "$SCRATCH/faucet.key")
daemon node env "LD_LIBRARY_PATH=$STANDINS/nvidia" VK_ICD_FILENAMES=/none \
    zpu-node --chain dev --data-dir "$SCRATCH/data" --listen 127.0.0.1:0 --bootstrap \
    --stratum 127.0.0.1:9442 --mine --coinbase "$address" --gemm naive --batch 256 --max-rate 500
eventually "the node" get http://127.0.0.1:9441/ready
daemon rig zpu-cli mine --node stratum+tcp://127.0.0.1:9442 --stats 127.0.0.1:9443 --rig shed \
    --address "$address" --backend cpu --threads 1 --max-rate 5000
daemon faucet zpu-cli faucet serve --key "$SCRATCH/faucet.key" --listen 127.0.0.1:9445

cp "$RELEASE"/deploy/{prometheus,alerts}.yml "$SCRATCH"
sed --in-place 's/_interval: .*/_interval: 2s/' "$SCRATCH/prometheus.yml"
printf '  - job_name: zpu-faucet\n    static_configs: [targets: ["127.0.0.1:9445"]]\n' >>"$SCRATCH/prometheus.yml"
daemon prometheus prometheus --config.file "$SCRATCH/prometheus.yml" \
    --storage.tsdb.path "$SCRATCH/tsdb" --web.listen-address "${prometheus#http://}"
eventually "all three to be scraped" has_data 'sum(up) == 3'

# Grafana fills in its variables like this, with all instances chosen.
jq -r '.panels[].targets[]?.expr | gsub("\\$instance"; ".*") | gsub("\\$__rate_interval"; "1m")' \
    "$RELEASE/deploy/grafana-dashboard.json" >"$SCRATCH/queries"
[[ -s $SCRATCH/queries ]] || fail "the dashboard has no queries"
while read -r expression; do
    eventually "data for $expression" has_data "$expression"
done <"$SCRATCH/queries"

# The tests of the alerts make their series up, so their names are held to the real ones here.
metrics=$(grep 'expr:' "$RELEASE/deploy/alerts.yml" | grep -oE '\b(zpu|process)_[a-z_]+' | sort -u)
for metric in $metrics; do
    # Only a rig with a card has this one.
    [[ $metric == zpu_miner_device_temperature_celsius ]] || has_data "$metric" || fail "nothing has $metric"
done
eventually "the alert for $faucet, which has no coins" has_data 'ALERTS{alertname="ZpuFaucetDry"}'
