apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "warren.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "warren.labels" . | fromYaml) .Values.serviceAccountLabels | toYaml | nindent 4 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}

{{- $options := dict
  "installCRDs" (eq .Values.crds.management "auto")
  "secureMetrics" (and .Values.metrics.enabled .Values.metrics.secure)
  "webhooks" .Values.webhooks.enabled
}}
{{- $scopes := dict
  "cluster" (list "")
  "home" (list .Release.Namespace)
  "discovered" (append .Values.discovery.clusterAPINamespaces .Values.discovery.argocdNamespace | compact)
}}
{{- $rules := dict }}
{{- range $grant := .Files.Get "files/rules.yaml" | replace "WEBHOOK_NAME" (include "warren.webhookName" .) | fromYamlArray }}
  {{- if or (not $grant.option) (get $options $grant.option) }}
    {{- range get $scopes $grant.scope }}
      {{- $_ := set $rules . (append (get $rules . | default list) $grant.rule) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- include "warren.roles" (dict "root" . "rules" $rules) }}
