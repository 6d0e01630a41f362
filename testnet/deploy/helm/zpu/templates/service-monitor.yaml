{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "zpu.metadata" (list . "metrics") | nindent 2 }}
    {{- range $key, $value := .Values.serviceMonitor.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  # The job is then zpu, as the alerts expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: zpu
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  endpoints:
    - port: stats
    {{- if .Values.nodes.replicas }}
    - port: api
      authorization:
        credentials: { name: {{ quote .Values.nodes.tokenSecret }}, key: token }
    {{- end }}
{{- end }}
