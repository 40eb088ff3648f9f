{{- if .Values.tokenSecret }}
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ include "warren-spoke.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren-spoke.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "warren-spoke.name" . }}
{{- end }}
