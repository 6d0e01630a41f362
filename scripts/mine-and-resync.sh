# shellcheck shell=bash
# What the scripts share that have `zpu-node --mine` win production blocks, and a second node verify
# them. Source it after lib.sh. Each mining node has a name, and its files in $scratch/NAME.

bin=${CARGO_TARGET_DIR:-$PWD/target}/release
scratch=$(mktemp -d)
chain=$scratch/chain.toml
# By name, each node's process and the address of its API.
declare -A nodes apis

finish() {
    local node
    for node in "${nodes[@]}"; do
        { kill "$node" && wait "$node"; } 2>/dev/null || :
    done
    rm -rf "$scratch"
}
trap finish EXIT

# fail NAME MESSAGE: ends the script with the end of a node's log.
fail() {
    tail -n 20 "$scratch/$1/node.log" >&2
    echo "error: $1: $2" >&2
    exit 1
}

# Prints a Python expression of `json`, the JSON on stdin.
pick() { python3 -c "import json, sys; json = json.load(sys.stdin); print($1)"; }

# new_chain ATTEMPTS_PER_S: the first block takes about 10 s at that rate, and epochs are 4 blocks.
new_chain() {
    "$bin/zpu-node" genesis new --name mined --attempts-per-s "$1" --out "$chain" >/dev/null
    sed -i -E 's/^epoch_length = [0-9_]+/epoch_length = 4/; s/^epoch_lag = [0-9_]+/epoch_lag = 1/' "$chain"
    grep -q '^epoch_length = 4\b' "$chain"
    grep -q '^pow_profile = "v01"' "$chain"
    coinbase=$("$bin/zpu-cli" key new --unencrypted --json "$scratch/key" | pick 'json["address"]')
}

# start_mining NAME [VARIABLE=VALUE...] FLAG...: starts a node with that environment and those flags.
start_mining() {
    local name=$1 folder=$scratch/$1 variables=()
    shift
    while [[ $1 != -* ]]; do
        variables+=("$1")
        shift
    done
    mkdir -p "$folder"
    env "ZPU_CACHE_DIR=$folder" "${variables[@]}" \
        "$bin/zpu-node" --chain "$chain" --data-dir "$folder/data" --bootstrap \
        --listen 127.0.0.1:0 --api 127.0.0.1:0 --mine --coinbase "$coinbase" "$@" >"$folder/node.log" 2>&1 &
    nodes[$name]=$!
}

# mining_status NAME EXPRESSION: picks from a node's `GET /v1/mining`.
mining_status() { curl -sSf --noproxy '*' "${apis[$1]}/v1/mining" | pick "$2"; }

# wait_for_blocks NAME BLOCKS: fails if the node's worker fails or a block is rejected meanwhile.
wait_for_blocks() {
    local name=$1 blocks=$2 accepted=0 announcement faults
    local deadline=$((SECONDS + 600 + 60 * blocks))
    while ((accepted < blocks)); do
        sleep 1
        kill -0 "${nodes[$name]}" 2>/dev/null || fail "$name" "the node ended"
        ((SECONDS < deadline)) || fail "$name" "only $accepted blocks were mined in time"
        announcement=$(find "$scratch/$name/data" -name node.json 2>/dev/null) || continue
        [[ -n $announcement ]] || continue
        apis[$name]=$(pick 'json["api"]' <"$announcement")
        read -r accepted faults < <(mining_status "$name" \
            'json["accepted"], json["rejected"] + sum(device["errors"] for device in json["devices"])')
        ((faults == 0)) || fail "$name" "the worker failed, or the node rejected its block"
    done
}

# resync_and_stop NAME: has a second node verify the chain from scratch, then stops the first.
resync_and_stop() {
    local name=$1 report=$scratch/$1/resync.json
    say "$name: verifying the chain on a second node"
    "$bin/zpu-node" resync --json --chain "$chain" --listen 127.0.0.1:0 --from "${apis[$name]}" >"$report" ||
        fail "$name" "the second node did not reach the same tip: $(cat "$report")"
    cat "$report"
    echo "$name won $(pick 'json["height"]' <"$report") blocks, and the tips are equal ($SECONDS s)"
    kill "${nodes[$name]}"
    wait "${nodes[$name]}" || :
    unset "nodes[$name]"
}
