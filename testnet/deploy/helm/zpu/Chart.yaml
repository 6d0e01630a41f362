apiVersion: v2
name: zpu
description: ZPU nodes and rigs, and optionally a faucet, a steward and a public explorer
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
