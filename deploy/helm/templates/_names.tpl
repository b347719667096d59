{{- define "linucb.name" -}}
{{- ternary .Release.Name (print .Release.Name "-linucb") (contains "linucb" .Release.Name) -}}
{{- if .isGateway }}-gateway{{ end -}}
{{- end -}}

{{/* The replicas and the pod of `helm test` share these. The gateway differs, so that nothing selects both. */}}
{{- define "linucb.labels" -}}
app.kubernetes.io/name: linucb{{ if .isGateway }}-gateway{{ end }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "linucb.selector" -}}
{{ include "linucb.labels" . }}
app.kubernetes.io/component: {{ if .isGateway }}gateway{{ else }}replica{{ end }}
{{- end -}}

{{- define "linucb.metadata" -}}
name: {{ include "linucb.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "linucb.labels" . | nindent 2 }}
{{- end -}}

{{/* Empty if the pods use the namespace's default account. */}}
{{- define "linucb.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "linucb.name" .) "" .Values.serviceAccount.create) -}}
{{- end -}}

{{/* This release's series in Prometheus. */}}
{{- define "linucb.series" -}}
namespace="{{ .Release.Namespace }}",job="{{ include "linucb.name" . }}"
{{- end -}}
