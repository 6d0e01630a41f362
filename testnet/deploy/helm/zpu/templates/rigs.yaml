{{- if include "zpu.hasRigs" . }}
{{- $rigs := .Values.rigs }}
{{- $urls := list }}
{{- range until (include "zpu.knownNodes" . | int) }}
{{- $urls = append $urls (printf "stratum+tcp://%s:9442" (include "zpu.host" (list $ .))) }}
{{- end }}
{{- $resources := deepCopy $rigs.resources }}
{{- if $rigs.gpu.enabled }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" $rigs.gpu.count)) }}
{{- end }}
{{- $devAccount0 := "tzpu1qqjt85294mtxq70a86asfc9h7apkv3a68k2fhfxsy0y2axsdspgysm3edkg" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "zpu.metadata" (list . "rig") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "zpu.selector" (list . "rig") | nindent 4 }}
  ports:
    - { name: stats, port: 9443 }
---
apiVersion: apps/v1
kind: {{ if $rigs.gpu.enabled }}DaemonSet{{ else }}Deployment{{ end }}
metadata:
  {{- include "zpu.metadata" (list . "rig") | nindent 2 }}
spec:
  {{- if not $rigs.gpu.enabled }}
  replicas: {{ $rigs.cpu.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "zpu.selector" (list . "rig") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "zpu.selector" (list . "rig") | nindent 8 }}
    spec:
      {{- include "zpu.pod" . | nindent 6 }}
      {{- if $rigs.gpu.enabled }}
      {{- with $rigs.gpu.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{ toJson $rigs.gpu.nodeSelector }}
      tolerations: {{ toJson $rigs.gpu.tolerations }}
      {{- end }}
      containers:
        - name: rig
          {{- include "zpu.container" . | nindent 10 }}
          command: [zpu-cli, mine]
          args:
            - {{ printf "--node=%s" (concat $urls $rigs.nodes | join ",") | quote }}
            - --address={{ $rigs.address | default $devAccount0 }}
            - --stats=0.0.0.0:9443
            {{- if .Values.nodes.stratumPasswordSecret }}
            - --stratum-password-file=/secrets/stratum/password
            {{- end }}
            {{- if $rigs.gpu.enabled }}
            - --backend=gpu
            {{- else }}
            - --backend=cpu
            - --threads={{ $rigs.cpu.threads }}
            {{- with $rigs.cpu.maxRate }}
            - --max-rate={{ int64 . }}
            {{- end }}
            {{- end }}
            {{- include "zpu.flags" $rigs.flags | nindent 12 }}
          env:
            - name: ZPU_RIG
              valueFrom:
                fieldRef: { fieldPath: {{ if $rigs.gpu.enabled }}spec.nodeName{{ else }}metadata.name{{ end }} }
          ports:
            - { name: stats, containerPort: 9443 }
          readinessProbe:
            httpGet: { path: /, port: stats }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $resources }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.nodes.stratumPasswordSecret }}
            - { name: stratum, mountPath: /secrets/stratum, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- with .Values.nodes.stratumPasswordSecret }}
        {{- include "zpu.secretVolume" (list "stratum" .) | nindent 8 }}
        {{- end }}
{{- end }}
