{{- if .Values.ingress.enabled }}
{{- $ingress := .Values.ingress }}
{{- $name := include "zpu.name" . }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "zpu.metadata" (list . "explorer") | nindent 2 }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - { hosts: [{{ quote $ingress.host }}], secretName: {{ quote . }} }
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          {{- if .Values.faucet.enabled }}
          - path: /faucet
            pathType: Prefix
            backend:
              service: { name: {{ $name }}-faucet, port: { name: faucet } }
          {{- end }}
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ $name }}-explorer, port: { name: explorer } }
{{- end }}
