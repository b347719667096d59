{{- if .Values.dashboard.enabled -}}
{{- $release := printf "%s/%s" .Release.Namespace (include "linucb.name" .) -}}
{{- $dashboard := .Files.Get "files/dashboard.json" | fromJson -}}
{{- /* Grafana refuses two dashboards with one uid or title, so each release has its own, opened on itself. */ -}}
{{- $_ := set $dashboard "uid" (sha1sum $release) -}}
{{- $_ := set $dashboard "title" (print "LinUCB " $release) -}}
{{- range $variable := $dashboard.templating.list -}}
{{- with get (dict "namespace" $.Release.Namespace "job" (include "linucb.name" $)) $variable.name -}}
{{- $_ := set $variable "current" (dict "text" . "value" .) -}}
{{- end -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "linucb.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "linucb.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  {{ replace "/" "_" $release }}.json: {{ toJson $dashboard | quote }}
{{- end }}
