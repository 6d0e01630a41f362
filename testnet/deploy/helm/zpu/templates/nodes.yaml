{{- if .Values.nodes.replicas }}
{{- $name := include "zpu.name" . }}
{{- $nodes := .Values.nodes }}
{{- $startsNetwork := or .Values.newNetwork (and (include "zpu.isDevChain" .) (not .Values.bootnodes)) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "zpu.metadata" (list . "node") | nindent 2 }}
spec:
  clusterIP: None
  # A node is ready once it has synced, and for that the others must find it first.
  publishNotReadyAddresses: true
  selector:
    {{- include "zpu.selector" (list . "node") | nindent 4 }}
  ports:
    - { name: peers, port: 9440 }
    - { name: api, port: 9441 }
    - { name: stratum, port: 9442 }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "zpu.metadata" (list . "explorer") | nindent 2 }}
spec:
  selector:
    {{- include "zpu.selector" (list . "node") | nindent 4 }}
  ports:
    - { name: explorer, port: 80, targetPort: explorer }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "zpu.metadata" (list . "node") | nindent 2 }}
spec:
  serviceName: {{ $name }}-node
  replicas: {{ $nodes.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "zpu.selector" (list . "node") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "zpu.selector" (list . "node") | nindent 8 }}
      annotations:
        # A node reads its spec as it starts, so a changed one restarts the nodes.
        checksum/spec: {{ sha256sum .Values.spec | quote }}
    spec:
      {{- include "zpu.pod" . | nindent 6 }}
      nodeSelector: {{ toJson $nodes.nodeSelector }}
      tolerations: {{ toJson $nodes.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "zpu.selector" (list . "node") | nindent 14 }}
      containers:
        - name: node
          {{- include "zpu.container" . | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              {{- if not $nodes.tokenSecret }}
              # The probes need the API off loopback. A token that nobody knows keeps the rest closed.
              head -c 32 /dev/urandom | base64 >/tmp/token
              {{- end }}
              {{- if $startsNetwork }}
              case $POD_NAME in *-0) set -- --bootstrap "$@" ;; esac
              {{- end }}
              exec zpu-node "$@"
            - zpu-node
          args:
            {{- range until (include "zpu.knownNodes" . | int) }}
            - --bootnodes={{ include "zpu.host" (list $ .) }}:9440
            {{- end }}
            {{- range .Values.bootnodes }}
            - {{ printf "--bootnodes=%s" . | quote }}
            {{- end }}
            - --api=0.0.0.0:9441
            - --stratum=0.0.0.0:9442
            {{- if $nodes.stratumPasswordSecret }}
            - --stratum-password-file=/secrets/stratum/password
            {{- end }}
            - --explorer=0.0.0.0:9444
            {{- with .Values.ingress.trustedProxies }}
            - {{ printf "--trusted-proxy=%s" (join "," .) | quote }}
            {{- end }}
            {{- if and .Values.ingress.enabled .Values.faucet.enabled }}
            - --faucet-url={{ if .Values.ingress.tlsSecret }}https{{ else }}http{{ end }}://{{ .Values.ingress.host }}/faucet/
            {{- end }}
            {{- include "zpu.flags" $nodes.flags | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            # As variables, these also serve the commands that are run in the pod.
            - name: ZPU_API_TOKEN_FILE
              value: {{ if $nodes.tokenSecret }}/secrets/token/token{{ else }}/tmp/token{{ end }}
            - name: ZPU_CHAIN
              value: {{ if .Values.spec }}/spec/spec.toml{{ else }}{{ quote .Values.chain }}{{ end }}
          ports:
            - { name: peers, containerPort: 9440 }
            - { name: peers-quic, containerPort: 9440, protocol: UDP }
            - { name: api, containerPort: 9441 }
            - { name: stratum, containerPort: 9442 }
            - { name: explorer, containerPort: 9444 }
          # A start may take long, when a new release rebuilds part of the database.
          startupProbe:
            httpGet: { path: /health, port: api }
            periodSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            httpGet: { path: /health, port: api }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: api }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $nodes.resources }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/zpu }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.spec }}
            - { name: spec, mountPath: /spec, readOnly: true }
            {{- end }}
            {{- if $nodes.tokenSecret }}
            - { name: token, mountPath: /secrets/token, readOnly: true }
            {{- end }}
            {{- if $nodes.stratumPasswordSecret }}
            - { name: stratum, mountPath: /secrets/stratum, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- if .Values.spec }}
        - { name: spec, configMap: { name: {{ $name }}-spec } }
        {{- end }}
        {{- with $nodes.tokenSecret }}
        {{- include "zpu.secretVolume" (list "token" .) | nindent 8 }}
        {{- end }}
        {{- with $nodes.stratumPasswordSecret }}
        {{- include "zpu.secretVolume" (list "stratum" .) | nindent 8 }}
        {{- end }}
  # A volume holds the chain and the node's peer id. It outlives its pod, and also the release.
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nodes.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ $nodes.storage }} }
{{- end }}
