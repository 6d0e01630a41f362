# As they are, these values run a private dev chain: three nodes, and two rigs on the CPU.
# A value named ...Secret is the name of a Secret that you have made. The chart renders none.

image:
  repository: zpu
  # The chart's appVersion unless given.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# dev, testnet, or the https:// URL of a spec.
chain: dev
# A spec's text, in place of `chain`: --set-file spec=friends.toml
spec: ""
# Peers outside the cluster to join through.
bootnodes: []
# Whether the first node starts the network, and so serves work before it has met anybody.
# On the dev chain with no bootnodes it always does.
newNetwork: false

nodes:
  # With 0, the rigs mine for rigs.nodes.
  replicas: 3
  # More flags for zpu-node, as in ["--prune", "25000"].
  flags: []
  storage: 10Gi
  # The cluster's default unless given.
  storageClassName: ""
  # Its key `token` opens the API and /metrics to other pods. Without it, they get only the probes.
  tokenSecret: ""
  # Its key `password` is what rigs must give.
  stratumPasswordSecret: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []

rigs:
  # Who is paid. Only the dev chain has a default, which anybody can spend from.
  address: ""
  # Stratum URLs, best first. They come after this release's own nodes.
  nodes: []
  # More flags for zpu-cli mine.
  flags: []
  cpu:
    # These run unless gpu.enabled is true.
    replicas: 2
    threads: 1
    # Attempts a second for each, or 0 for as many as it can make.
    maxRate: 2000
  gpu:
    # A rig on every machine that nodeSelector matches.
    enabled: false
    # The cards that each asks for. A machine with fewer gets no rig.
    count: 1
    runtimeClassName: ""
    nodeSelector:
      nvidia.com/gpu.present: "true"
    tolerations:
      - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 4Gi }

faucet:
  enabled: false
  # Its key `key` is a key file or a wallet. An encrypted one needs the key `passphrase` too.
  keySecret: ""
  # More flags for zpu-cli faucet serve, as in ["--amount", "5"].
  flags: []

steward:
  enabled: false
  # As for the faucet. The spec must name its address.
  keySecret: ""
  depth: 30

# The explorer at /, and the faucet at /faucet/.
ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}
  # The ingress controller's addresses, so that limits go by the visitor's and not by its own.
  trustedProxies: []

# For the Prometheus Operator. It needs nodes.tokenSecret.
serviceMonitor:
  enabled: false
  labels: {}
