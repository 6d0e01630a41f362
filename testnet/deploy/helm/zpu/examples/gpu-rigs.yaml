# A rig on every GPU machine, for the nodes of an existing network. Add --set rigs.address=tzpu1…
nodes:
  replicas: 0
rigs:
  nodes:
    - stratum+tcp://node-a.example.org:9442
    - stratum+tcp://node-b.example.org:9442
  gpu:
    enabled: true
