{{- if and .Values.spec .Values.nodes.replicas }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "zpu.metadata" (list . "spec") | nindent 2 }}
data:
  spec.toml: {{ toJson .Values.spec }}
{{- end }}
