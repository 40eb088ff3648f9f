{{- /* `warren cluster add --dial-out` installs the same objects. */ -}}
{{- $relay := .Values.relay | default dict }}
{{- if or $relay.joinToken $relay.externalSecret }}
{{- if not $relay.resources }}
  {{- fail "the relay's default values are missing; upgrade with --reset-then-reuse-values in place of --reuse-values" }}
{{- end }}
{{- if and $relay.externalSecret (or $relay.joinToken $relay.httpsProxy) }}
  {{- fail "with relay.externalSecret, joinToken and httpsProxy belong in that Secret" }}
{{- end }}
{{- if and $relay.joinToken (not (contains "warren-join-1." $relay.joinToken)) }}
  {{- fail "relay.joinToken must be the word that `warren cluster add --dial-out` printed, which begins with warren-join-1" }}
{{- end }}
{{- $hubAccount := include "warren-spoke.name" . }}
{{- $metadata := dict "namespace" .Release.Namespace "labels" (include "warren-spoke.labels" . | fromYaml) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- merge (dict "name" "warren-relay") $metadata | toYaml | nindent 2 }}

{{- $grants := .Files.Get "files/relay-rules.yaml" | replace "ACCOUNT_NAME" $hubAccount | fromYaml }}
{{- $roles := list (dict "name" (printf "warren-relay:%s" .Release.Namespace) "account" "warren-relay" "grants" $grants.relay) }}
{{- if $relay.followHub }}
  {{- $roles = append $roles (dict "name" "warren-relay:image" "account" $hubAccount "grants" $grants.hub) }}
{{- end }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- merge (dict "name" .name) $metadata | toYaml | nindent 2 }}
rules:
  {{- range .grants }}
  {{- list .rule | toYaml | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- merge (dict "name" .name) $metadata | toYaml | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- if $relay.joinToken }}
---
apiVersion: v1
kind: Secret
metadata: {{- merge (dict "name" "warren-relay") $metadata | toYaml | nindent 2 }}
data:
  joinToken: {{ b64enc $relay.joinToken }}
  serviceAccount: {{ b64enc $hubAccount }}
  {{- with $relay.httpsProxy }}
  httpsProxy: {{ b64enc . }}
  {{- end }}
{{- end }}
---
# The relay puts its key here. It outlives the release, because without it the spoke needs a new join token.
apiVersion: v1
kind: Secret
metadata:
  {{- merge (dict "name" "warren-relay-key") $metadata | toYaml | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false

{{- $image := $relay.image | default (printf "localhost/warren:%s" .Chart.AppVersion) }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace "warren-relay" }}
{{- if and $relay.followHub (dig "metadata" "annotations" "warren.dev/rollout" "" $running) }}
  {{- $image = (first $running.spec.template.spec.containers).image }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- merge (dict "name" "warren-relay") $metadata | toYaml | nindent 2 }}
spec:
  replicas: 2
  # An old pod stops only once a new one has worked for a while, so a bad image leaves the hub its way in.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {warren.dev/relay: "true"}
  template:
    metadata:
      labels: {{- merge (dict "warren.dev/relay" "true") $relay.podLabels (dict "app.kubernetes.io/name" "warren-relay") | toYaml | nindent 8 }}
      {{- with $relay.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: warren-relay
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: relay
          image: {{ quote $image }}
          args: [relay, "--health-probe-bind-address=:8081"]
          env:
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            periodSeconds: 10
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 3
            timeoutSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $relay.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {warren.dev/relay: "true"}
      {{- with $relay.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick $relay "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
