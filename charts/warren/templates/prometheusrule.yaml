{{- $rule := .Values.metrics.prometheusRule }}
{{- if $rule.enabled }}
{{- if not .Values.metrics.enabled }}
  {{- fail "metrics.prometheusRule.enabled needs metrics.enabled, or WarrenNoReplicaAlive would always fire" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "warren.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "warren.labels" . | fromYaml) $rule.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
