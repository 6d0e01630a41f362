# A whole network of its own: three nodes, a miner, the steward, the faucet and the explorer.
#
#   docker compose up -d
#
# The explorer is then at http://localhost:9444, and the faucet at http://localhost:9445.
# ZPU_IMAGE names the image, ZPU_PUBLISH the address to serve those on, and ZPU_MAX_RATE the miner's rate.

name: zpu

x-program: &program
  image: ${ZPU_IMAGE:-zpu}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped
  # The image's own check is for a node.
  healthcheck: { disable: true }

x-node: &node
  <<: *program
  depends_on:
    genesis: { condition: service_completed_successfully }
  healthcheck: { test: [CMD, zpu-cli, health], interval: 15s }
  environment: &node-environment
    ZPU_CHAIN: /network/spec.toml
    ZPU_BOOTNODES: node-1:9440,node-2:9440,node-3:9440
    ZPU_STRATUM: 0.0.0.0:9442
    ZPU_EXPLORER: 0.0.0.0:9444

x-network-files: &network-files network:/network:ro

services:
  # Each key is made once, in a volume of its own that no node mounts.
  steward-key: &key
    <<: *program
    restart: "no"
    entrypoint: [sh, -ec]
    command:
      - |
        [ -e /var/lib/zpu/key ] || zpu-cli key new --unencrypted /var/lib/zpu/key
    volumes: [steward:/var/lib/zpu]

  faucet-key:
    <<: *key
    volumes: [faucet:/var/lib/zpu]

  genesis:
    <<: *key
    depends_on:
      steward-key: { condition: service_completed_successfully }
      faucet-key: { condition: service_completed_successfully }
    command:
      - |
        cd /var/lib/zpu
        [ ! -e spec.toml ] || exit 0
        zpu-cli key show /faucet/key >faucet.address
        printf 'address,amount\n%s,1000000\n' "$$(cat faucet.address)" >allocations.csv
        zpu-node genesis new --name compose --block-time 5 --attempts-per-s ${ZPU_MAX_RATE:-1000} \
          --allocations allocations.csv --steward "$$(zpu-cli key show /steward/key)" --out spec.toml
    volumes: [network:/var/lib/zpu, steward:/steward:ro, faucet:/faucet:ro]

  node-1:
    <<: *node
    environment:
      <<: *node-environment
      ZPU_BOOTSTRAP: "true"
      ZPU_FAUCET_URL: ${ZPU_FAUCET_URL:-http://localhost:9445/}
    ports: ["${ZPU_PUBLISH:-127.0.0.1}:9444:9444"]
    volumes: [node-1:/var/lib/zpu, *network-files]

  node-2:
    <<: *node
    volumes: [node-2:/var/lib/zpu, *network-files]

  node-3:
    <<: *node
    volumes: [node-3:/var/lib/zpu, *network-files]

  # Its rewards refill the faucet.
  miner:
    <<: *program
    depends_on: [node-1, node-2, node-3]
    entrypoint: [sh, -ec]
    command:
      - >
        exec zpu-cli mine --rig miner --address "$$(cat /network/faucet.address)"
        --node stratum+tcp://node-1:9442,stratum+tcp://node-2:9442,stratum+tcp://node-3:9442
        --threads 1 --max-rate ${ZPU_MAX_RATE:-1000}
    volumes: [*network-files]

  steward:
    <<: *program
    depends_on: [node-2]
    entrypoint: [zpu-cli, checkpoint, follow, --node, "http://node-2:9444"]
    command: [--key, /var/lib/zpu/key, --depth, "${ZPU_STEWARD_DEPTH:-30}"]
    volumes: [steward:/var/lib/zpu]

  faucet:
    <<: *program
    depends_on: [node-3]
    entrypoint: [zpu-cli, faucet, serve, --node, "http://node-3:9444"]
    command: [--key, /var/lib/zpu/key, --listen, "0.0.0.0:9445"]
    ports: ["${ZPU_PUBLISH:-127.0.0.1}:9445:9445"]
    volumes: [faucet:/var/lib/zpu]

volumes:
  network:
  node-1:
  node-2:
  node-3:
  steward:
  faucet:
