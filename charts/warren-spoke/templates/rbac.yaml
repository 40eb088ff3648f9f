apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "warren-spoke.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren-spoke.labels" . | nindent 4 }}

{{- $everywhere := list "" }}
{{- $scopes := dict "cluster" $everywhere "wholeCluster" $everywhere "served" $everywhere }}
{{- with .Values.namespaces }}
  {{- $scopes = dict "cluster" $everywhere "wholeCluster" list "served" . }}
{{- end }}
{{- $_ := set $scopes "home" (list .Release.Namespace) }}
{{- $options := dict "installCRDs" .Values.crds.managedByHub "renewToken" .Values.renewToken }}
{{- $rules := dict }}
{{- range $grant := .Files.Get "files/rules.yaml" | replace "ACCOUNT_NAME" (include "warren-spoke.name" .) | fromYamlArray }}
  {{- if and (or (not $grant.feature) (has $grant.feature $.Values.features)) (or (not $grant.option) (get $options $grant.option)) }}
    {{- range get $scopes $grant.scope }}
      {{- $_ := set $rules . (append (get $rules . | default list) $grant.rule) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- include "warren-spoke.roles" (dict "root" . "rules" $rules) }}
