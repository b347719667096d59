{{- define "linucb.name" -}}
{{- ternary .Release.Name (print .Release.Name "-linucb") (contains "linucb" .Release.Name) -}}
{{- end -}}

{{/* All pods of the release, the one of `helm test` included. */}}
{{- define "linucb.labels" -}}
app.kubernetes.io/name: linucb
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "linucb.replicaLabels" -}}
{{ include "linucb.labels" . }}
app.kubernetes.io/component: replica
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
