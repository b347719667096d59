{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "linucb.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "linucb.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- else if .Values.serviceAccount.annotations -}}
{{- $key := .isGateway | empty | ternary "serviceAccount" "gateway.serviceAccount" -}}
{{- fail (printf "%s.annotations: set %s.create, or annotate the existing account yourself" $key $key) -}}
{{- end }}
