apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "warren.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # A replica leaves only once its successor is there to take its clusters.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "warren.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "warren.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
        {{- if include "warren.relay" . }}
        warren.dev/relay-listener: "true"
        {{- end }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with .Values.serviceAccountAnnotations }}
        {{- /* A cloud's webhook reads these only when a pod is made, so a change must replace the pods. */}}
        {{- $_ := set $annotations "checksum/service-account" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "warren.name" . }}
      # A Service's WARREN_* variables would be read as flags.
      enableServiceLinks: false
      # The preStop pause and a handover of up to 15 s, with room to spare.
      terminationGracePeriodSeconds: 30
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: hub
          image: {{ include "warren.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "warren.args" . | nindent 12 }}
          {{- $variables := list }}
          {{- range .Values.extraEnv }}{{ $variables = append $variables .name }}{{ end }}
          env:
            {{- if not (has "GOMEMLIMIT" $variables) }}
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- end }}
            {{- if and (include "warren.relay" .) (not (has "POD_IP" $variables)) }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- end }}
            {{- if .Values.otlp.endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ .Values.otlp.endpoint | quote }}
            - name: OTEL_EXPORTER_OTLP_PROTOCOL
              value: {{ .Values.otlp.protocol }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: health
              containerPort: 8081
            {{- if .Values.metrics.enabled }}
            - name: metrics
              containerPort: {{ include "warren.metricsPort" . }}
            {{- end }}
            {{- if .Values.webhooks.enabled }}
            - name: webhooks
              containerPort: {{ int .Values.webhooks.port }}
            {{- end }}
            {{- if include "warren.relay" . }}
            - name: relay
              containerPort: {{ int .Values.relay.port }}
            {{- end }}
          # Probes are not served until the hub's CRDs are installed.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- if .Values.webhooks.enabled }}
          # The API server goes on calling a pod for a moment after it is told to stop.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          {{- if or .Values.metrics.certSecret .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if .Values.metrics.certSecret }}
            - {name: metrics-cert, mountPath: /etc/warren/metrics, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or .Values.metrics.certSecret .Values.extraVolumes }}
      volumes:
        {{- with .Values.metrics.certSecret }}
        - name: metrics-cert
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "warren.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- range $field, $value := pick .Values "affinity" "initContainers" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
