{{- if .Values.steward.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "zpu.metadata" (list . "steward") | nindent 2 }}
spec:
  replicas: 1
  # Two at once could sign two branches.
  strategy: { type: Recreate }
  selector:
    matchLabels:
      {{- include "zpu.selector" (list . "steward") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "zpu.selector" (list . "steward") | nindent 8 }}
    spec:
      {{- include "zpu.pod" . | nindent 6 }}
      containers:
        - name: steward
          {{- include "zpu.container" . | nindent 10 }}
          {{- include "zpu.commandWithKey" . | nindent 10 }}
          args:
            - checkpoint
            - follow
            - --node=http://{{ include "zpu.host" (list . 0) }}:9444
            - --depth={{ .Values.steward.depth }}
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 1Gi }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: key, mountPath: /secrets/key, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- include "zpu.secretVolume" (list "key" .Values.steward.keySecret) | nindent 8 }}
{{- end }}
