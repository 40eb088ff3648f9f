{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "warren.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "warren.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    # No selector can name the kubelet or the API server.
    - ports:
        - port: health
        {{- if .Values.webhooks.enabled }}
        - port: webhooks
        {{- end }}
    {{- if include "warren.relay" . }}
    - ports:
        - port: relay
    {{- end }}
    {{- if .Values.metrics.enabled }}
    - ports:
        - port: metrics
      {{- with $policy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with $policy.egress }}
  egress: {{- toYaml . | nindent 4 }}
    {{- if include "warren.relay" $ }}
    - ports:
        - port: relay
      to:
        - podSelector:
            matchLabels: {{- include "warren.selector" $ | nindent 14 }}
    {{- end }}
  {{- end }}
{{- end }}
