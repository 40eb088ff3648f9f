{{/* The hub's arguments, as a YAML list. A flag with no value is left to its default. */}}
{{- define "warren.args" -}}
{{- $v := .Values -}}
{{- $flags := dict
  "namespace" .Release.Namespace
  "mode" (ternary "both" "watchers" $v.webhooks.enabled)
  "health-probe-bind-address" ":8081"
  "crd-management" $v.crds.management
  "crd-pattern" (join ";" $v.crds.patterns)
  "target-namespaces" (join "," $v.targetNamespaces)
  "sync-period" $v.syncPeriod
  "lease-duration" $v.leaseDuration
  "concurrency" $v.concurrency
  "spoke-rate-limit" $v.spokeRateLimit
  "provider-rate-limit" $v.providerRateLimit
  "reconcile-policy" $v.reconcilePolicy
  "cluster-resource-namespace" $v.clusterResourceNamespace
  "overwrite-unmanaged-dns" $v.overwriteUnmanagedDNS
  "placeholder-image" $v.placeholderImage
  "keyvault-ingress-classes" (join "," $v.keyVault.ingressClasses)
  "keyvault-gateway-classes" (join "," $v.keyVault.gatewayClasses)
  "keyvault-tenant-id" $v.keyVault.tenantID
  "keyvault-cloud" $v.keyVault.cloud
  "keyvault-namespace" $v.keyVault.namespace
  "keyvault-node-client-id" $v.keyVault.nodeIdentity.clientID
  "log-level" $v.logLevel
  "user-agent-suffix" $v.userAgentSuffix
  "former-hub-ids" (join "," $v.formerHubIDs)
  "image" (include "warren.sourceImage" .)
  "image-pull-secrets" (join "," $v.image.pullSecrets)
  "image-registry" $v.imageRegistry
  "cloudflare-api-url" $v.providers.cloudflareURL
  "ngrok-api-url" $v.providers.ngrokURL
  "kubeconfig-allow" (join "," $v.kubeconfigs.allow)
  "argocd-namespace" $v.discovery.argocdNamespace
  "cluster-api-namespaces" (join "," $v.discovery.clusterAPINamespaces)
-}}
{{- with $v.podSettings -}}
  {{- /* The kubelet would expand $(NAME). */ -}}
  {{- $_ := set $flags "pod-settings" (toJson . | replace "$" "$$") -}}
{{- end -}}
{{- if $v.webhooks.enabled -}}
  {{- $_ := set $flags "webhook-name" (include "warren.webhookName" .) -}}
  {{- $_ = set $flags "webhook-bind-address" (printf ":%d" (int $v.webhooks.port)) -}}
{{- end -}}
{{- if include "warren.relay" . -}}
  {{- $_ := set $flags "relay-bind-address" (printf ":%d" (int $v.relay.port)) -}}
  {{- $_ = set $flags "relay-advertise-address" "$(POD_IP)" -}}
{{- end -}}
{{- if $v.metrics.enabled -}}
  {{- $_ := set $flags "metrics-bind-address" (printf ":%s" (include "warren.metricsPort" .)) -}}
  {{- $_ = set $flags "metrics-secure" $v.metrics.secure -}}
  {{- $_ = set $flags "profiling" $v.metrics.profiling -}}
  {{- $_ = set $flags "metrics-cert-dir" (and $v.metrics.certSecret "/etc/warren/metrics") -}}
{{- end -}}

{{- $args := list "hub" -}}
{{- range $flag, $value := $flags -}}
  {{- if and (not (kindIs "invalid" $value)) (toString $value) -}}
    {{- $args = append $args (printf "--%s=%v" $flag $value) -}}
  {{- end -}}
{{- end -}}
{{- range $v.kubeconfigs.allowExec -}}
  {{- $args = append $args (printf "--allow-exec=%s" .) -}}
{{- end -}}
{{- range $grant := $v.keyVault.nodeIdentity.allow -}}
  {{- range $grant.vaults -}}
    {{- $args = append $args (printf "--keyvault-node-allow=%s/%s" $grant.namespace .) -}}
  {{- end -}}
{{- end -}}
{{- concat $args $v.extraArgs | toYaml -}}
{{- end }}
