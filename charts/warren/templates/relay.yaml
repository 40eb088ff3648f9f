{{- if include "warren.relay" . }}
{{- $service := .Values.relay.service }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warren.name" . }}-relay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy | default "Cluster" }}
  {{- end }}
  selector:
    {{- include "warren.selector" . | nindent 4 }}
    warren.dev/relay-listener: "true"
  ports:
    - name: relay
      port: {{ int $service.port }}
      targetPort: relay
      {{- with $service.nodePort }}
      nodePort: {{ int . }}
      {{- end }}
  {{- with $service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
