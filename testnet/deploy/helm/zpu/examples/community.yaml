# A new network with every part. Add --set-file spec=FILE and --set rigs.address=tzpu1…, and make
# the Secrets first.
newNetwork: true
nodes:
  tokenSecret: zpu-token
  stratumPasswordSecret: zpu-stratum
faucet:
  enabled: true
  keySecret: zpu-faucet
steward:
  enabled: true
  keySecret: zpu-steward
ingress:
  enabled: true
  host: testnet.example.org
  tlsSecret: zpu-tls
serviceMonitor:
  enabled: true
