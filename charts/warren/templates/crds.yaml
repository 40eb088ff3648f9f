{{- if .Values.crds.install }}
{{- /* Deleting a CRD deletes its objects, so neither Helm nor Argo CD may. The version keeps older hubs from downgrading it. */}}
{{- $annotations := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Delete=false,Prune=false"
  "warren.dev/version" (printf "v%s" (trimPrefix "v" .Chart.AppVersion))
}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" (dict "annotations" $annotations)) | toYaml }}
{{- end }}
{{- end }}
