{{- /* What the schema cannot say in words. This renders nothing. */ -}}
{{- $values := .Values }}
{{- $isOwnDevChain := and (include "zpu.isDevChain" .) (not $values.rigs.nodes) }}
{{- if and (include "zpu.hasRigs" .) (not $values.rigs.address) (not $isOwnDevChain) }}
{{- fail "set rigs.address to the address that the rigs mine to, or rigs.cpu.replicas to 0" }}
{{- end }}
{{- if and $values.spec (ne $values.chain "dev") }}
{{- fail "set chain or spec, not both" }}
{{- end }}
{{- if and $values.nodes.replicas (eq $values.chain "testnet") (not $values.bootnodes) (not $values.newNetwork) }}
{{- fail "the testnet chain names no peers: set bootnodes to join a network, or newNetwork to start one" }}
{{- end }}
{{- if and $values.nodes.replicas $values.rigs.nodes (include "zpu.isDevChain" .) (not $values.bootnodes) }}
{{- fail "the rigs would mine a private dev chain before rigs.nodes: set nodes.replicas to 0, or chain to that network's" }}
{{- end }}
{{- if not $values.nodes.replicas }}
{{- if or $values.faucet.enabled $values.steward.enabled $values.ingress.enabled }}
{{- fail "the faucet, the steward and the ingress need nodes.replicas of 1 or more" }}
{{- end }}
{{- if not $values.rigs.nodes }}
{{- fail "with nodes.replicas at 0, set rigs.nodes to the Stratum URLs to mine for" }}
{{- end }}
{{- end }}
{{- if and $values.serviceMonitor.enabled $values.nodes.replicas (not $values.nodes.tokenSecret) }}
{{- fail "Prometheus needs the API's token: set nodes.tokenSecret to a Secret with the key `token`" }}
{{- end }}
