{{- $monitor := .Values.metrics.serviceMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "warren.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "warren.labels" . | fromYaml) $monitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "warren.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      # Warren's cluster and namespace labels are a spoke's, and must not give way to the target's.
      honorLabels: true
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
      {{- if .Values.metrics.secure }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig: {{- $monitor.tlsConfig | default (dict "insecureSkipVerify" true) | toYaml | nindent 8 }}
      {{- end }}
{{- end }}
