{{- define "warren-spoke.name" -}}
{{ ternary .Release.Name (printf "warren-spoke-%s" .Release.Name) (hasPrefix "warren-spoke" .Release.Name) }}
{{- end }}

{{- define "warren-spoke.labels" -}}
app.kubernetes.io/name: warren-spoke
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: warren
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
