{{- /* Values that conflict. The schema could refuse them, but not say why. */ -}}
{{- $metrics := .Values.metrics -}}
{{- $secure := and $metrics.enabled $metrics.secure -}}
{{- if and $metrics.profiling (not $secure) -}}
  {{- fail "metrics.profiling needs metrics.enabled and metrics.secure, or anyone could read the hub's memory" -}}
{{- end -}}
{{- if and $metrics.certSecret (not $secure) -}}
  {{- fail "metrics.certSecret needs metrics.enabled and metrics.secure" -}}
{{- end -}}
{{- if and $metrics.serviceMonitor.enabled (not $metrics.enabled) -}}
  {{- fail "metrics.serviceMonitor.enabled needs metrics.enabled" -}}
{{- end -}}
{{- if and .Values.crds.patterns (eq .Values.crds.management "none") -}}
  {{- fail "crds.patterns needs crds.management=auto; with none, Warren installs no CRD" -}}
{{- end -}}
{{- $taken := list "8081" (ternary (include "warren.metricsPort" .) "" $metrics.enabled) -}}
{{- if and .Values.webhooks.enabled (has (int .Values.webhooks.port | toString) $taken) -}}
  {{- fail "webhooks.port is the port of the probes or of the metrics; choose another" -}}
{{- end -}}
{{- if include "warren.relay" . -}}
  {{- if not (and .Values.relay.port .Values.relay.service) -}}
    {{- fail "relay.port and relay.service are missing; upgrade with --reset-then-reuse-values in place of --reuse-values" -}}
  {{- end -}}
  {{- $taken = append $taken (ternary (int .Values.webhooks.port | toString) "" .Values.webhooks.enabled) -}}
  {{- if has (int .Values.relay.port | toString) $taken -}}
    {{- fail "relay.port is the port of the probes, the metrics or the webhooks; choose another" -}}
  {{- end -}}
{{- end -}}
