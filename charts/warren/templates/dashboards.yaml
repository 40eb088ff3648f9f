{{- $dashboards := .Values.metrics.dashboards }}
{{- if $dashboards.enabled }}
{{- range $path, $content := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "warren.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- merge (include "warren.labels" $ | fromYaml) $dashboards.labels | toYaml | nindent 4 }}
  {{- with $dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  warren-{{ base $path }}: | {{- toString $content | nindent 4 }}
{{- end }}
{{- end }}
