{{/* The names of things get a suffix, and a pod's must stay under 64 letters. */}}
{{- define "zpu.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* These two take a list of the root context and a component. */}}
{{- define "zpu.selector" -}}
app.kubernetes.io/name: zpu
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "zpu.metadata" -}}
name: {{ include "zpu.name" (first .) }}-{{ last . }}
labels:
  {{- include "zpu.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* A node's name in the cluster's DNS. It takes a list of the root context and an ordinal. */}}
{{- define "zpu.host" -}}
{{- $nodes := printf "%s-node" (include "zpu.name" (first .)) -}}
{{ $nodes }}-{{ last . }}.{{ $nodes }}
{{- end }}

{{/* Nodes and rigs know the first three nodes by name, so that adding more restarts nothing. */}}
{{- define "zpu.knownNodes" -}}
{{ min 3 .Values.nodes.replicas }}
{{- end }}

{{- define "zpu.isDevChain" -}}
{{ if and (eq .Values.chain "dev") (not .Values.spec) }}true{{ end }}
{{- end }}

{{- define "zpu.hasRigs" -}}
{{ if or .Values.rigs.gpu.enabled .Values.rigs.cpu.replicas }}true{{ end }}
{{- end }}

{{/* With the container's part, this meets the `restricted` pod security level. */}}
{{- define "zpu.pod" -}}
automountServiceAccountToken: false
# A service named after the release would otherwise set ZPU_* variables.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "zpu.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Users' words as arguments. Kubernetes would replace $(NAME) in them, and Helm would give a large number an exponent. */}}
{{- define "zpu.flags" -}}
{{- range . }}
- {{ if kindIs "string" . }}{{ replace "$" "$$" . | quote }}{{ else }}{{ int64 . | quote }}{{ end }}
{{- end }}
{{- end }}

{{/* A volume of a Secret's files. It takes a list of the volume's name and the Secret's. */}}
{{- define "zpu.secretVolume" -}}
- name: {{ first . }}
  secret: { secretName: {{ last . | quote }}, defaultMode: 0440 }
{{- end }}

{{/* The command of the faucet and the steward, which opens their key. The arguments follow it. */}}
{{- define "zpu.commandWithKey" -}}
command:
  - sh
  - -ec
  - |
    if [ -e /secrets/key/passphrase ]; then
      export ZPU_PASSPHRASE="$(cat /secrets/key/passphrase)"
    fi
    exec zpu-cli "$@" --key /secrets/key/key
  - zpu-cli
{{- end }}
