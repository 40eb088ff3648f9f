{{/*
A role and its binding for each entry of .rules, which maps namespaces to rules.
The empty namespace is the whole cluster. The spoke's chart has this template too.
*/}}
{{- define "warren.roles" -}}
{{- $root := .root -}}
{{- $account := include "warren.name" $root -}}
{{- $name := printf "%s:%s" $account $root.Release.Namespace -}}
{{- range $namespace, $rules := .rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $name "labels" (include "warren.labels" $root | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- uniq $rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
{{- end }}
