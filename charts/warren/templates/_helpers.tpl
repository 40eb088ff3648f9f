{{/* Short enough for the suffixes that Services add to it. */}}
{{- define "warren.name" -}}
{{- $name := ternary .Release.Name (printf "warren-%s" .Release.Name) (hasPrefix "warren" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 46 | trimSuffix "-" -}}
{{- end }}

{{/* This names a cluster-scoped object too, so it differs between namespaces. */}}
{{- define "warren.webhookName" -}}
{{ include "warren.name" . }}-webhook-{{ sha256sum .Release.Namespace | trunc 8 }}
{{- end }}

{{- define "warren.selector" -}}
app.kubernetes.io/name: warren
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "warren.labels" -}}
{{ include "warren.selector" . }}
app.kubernetes.io/part-of: warren
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Warren's image before the mirror is applied. The hub gets this one, since a cluster may have a mirror of its own. */}}
{{- define "warren.sourceImage" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "warren.image" -}}
{{- $image := include "warren.sourceImage" . -}}
{{- $mirror := printf "%s/" .Values.imageRegistry -}}
{{- if and .Values.imageRegistry (not (hasPrefix $mirror $image)) -}}
{{- $image = print $mirror (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $image "") -}}
{{- end -}}
{{ $image }}
{{- end }}

{{- define "warren.metricsPort" -}}
{{ ternary 8443 8080 .Values.metrics.secure }}
{{- end }}

{{/* Not empty if the listener for relays is on. `helm upgrade --reuse-values` from an earlier release has no such key. */}}
{{- define "warren.relay" -}}
{{ if (.Values.relay).enabled }}true{{ end }}
{{- end }}
