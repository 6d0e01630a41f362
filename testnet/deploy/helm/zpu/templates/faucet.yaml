{{- if .Values.faucet.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "zpu.metadata" (list . "faucet") | nindent 2 }}
spec:
  selector:
    {{- include "zpu.selector" (list . "faucet") | nindent 4 }}
  ports:
    - { name: faucet, port: 80, targetPort: faucet }
---
# A StatefulSet never runs two of it, which would each give out the day's total.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "zpu.metadata" (list . "faucet") | nindent 2 }}
spec:
  serviceName: {{ include "zpu.name" . }}-faucet
  replicas: 1
  selector:
    matchLabels:
      {{- include "zpu.selector" (list . "faucet") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "zpu.selector" (list . "faucet") | nindent 8 }}
    spec:
      {{- include "zpu.pod" . | nindent 6 }}
      containers:
        - name: faucet
          {{- include "zpu.container" . | nindent 10 }}
          {{- include "zpu.commandWithKey" . | nindent 10 }}
          args:
            - faucet
            - serve
            - --node=http://{{ include "zpu.host" (list . 0) }}:9444
            - --listen=0.0.0.0:9445
            {{- with .Values.ingress.trustedProxies }}
            - {{ printf "--trusted-proxy=%s" (join "," .) | quote }}
            {{- end }}
            {{- include "zpu.flags" .Values.faucet.flags | nindent 12 }}
          ports:
            - { name: faucet, containerPort: 9445 }
          readinessProbe:
            tcpSocket: { port: faucet }
            periodSeconds: 5
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 1Gi }
          volumeMounts:
            - { name: data, mountPath: /var/lib/zpu }
            - { name: tmp, mountPath: /tmp }
            - { name: key, mountPath: /secrets/key, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- include "zpu.secretVolume" (list "key" .Values.faucet.keySecret) | nindent 8 }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nodes.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: 1Gi }
{{- end }}
