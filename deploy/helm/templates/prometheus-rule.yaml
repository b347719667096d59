{{- if .Values.alerts.enabled -}}
{{- $settings := include "linucb.settings" . | fromJson -}}
{{- $given := dict "series" (include "linucb.series" .) "alerts" .Values.alerts "settings" $settings "Template" .Template -}}
{{- $file := printf "files/%s.yaml" (.isGateway | empty | ternary "alerts" "gateway-alerts") -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "linucb.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: linucb{{ if .isGateway }}-gateway{{ end }}
      # Prometheus's default of a minute would hold LinucbNotWorking back.
      interval: 15s
      rules:
        {{- range $name, $alert := tpl (.Files.Get $file) $given | fromYaml }}
        {{- if not (has $name $.Values.alerts.disabled) }}
        - alert: {{ $name }}
          expr: {{ trim $alert.expr | quote }}
          for: {{ $alert.for }}
          labels:
            severity: {{ $alert.severity }}
            namespace: {{ $.Release.Namespace | quote }}
            job: {{ include "linucb.name" $ }}
          annotations:
            summary: {{ quote $alert.summary }}
            runbook_url: {{ print $.Values.alerts.runbookUrl "#" (lower $name) | quote }}
        {{- end }}
        {{- end }}
{{- end }}
