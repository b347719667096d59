{{/* What the replicas share with the pod of `helm test`, so that it checks what they will meet. */}}
{{- define "linucb.pod" -}}
automountServiceAccountToken: false
{{- with include "linucb.serviceAccount" . }}
serviceAccountName: {{ quote . }}
{{- end }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
  {{- with .Values.podSecurityContext }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with $value }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
volumes:
  - name: settings
    configMap:
      name: {{ include "linucb.name" . }}
  - name: tmp
    emptyDir: {}
  {{- with .Values.kafkaSecrets }}
  - name: kafka
    projected:
      sources:
        {{- range $property, $source := . }}
        - secret:
            name: {{ quote $source.secret }}
            items:
              - key: {{ quote $source.key }}
                path: {{ $property }}
        {{- end }}
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "linucb.container" -}}
name: linucb
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- include "linucb.resources" . | nindent 2 }}
env:
  - name: LINUCB_CONFIG
    value: /etc/linucb/settings/linucb.toml
  - name: LINUCB_HTTP__HOST
    value: 0.0.0.0
  {{- range $property, $_ := .Values.kafkaSecrets }}
  - name: LINUCB_KAFKA__{{ $property | replace "." "_" | upper }}{{ if not (hasSuffix "location" $property) }}_FILE{{ end }}
    value: /etc/linucb/kafka/{{ $property }}
  {{- end }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
volumeMounts:
  - name: settings
    mountPath: /etc/linucb/settings
    readOnly: true
  # For `linucb model export` and `import`. The service itself writes nothing.
  - name: tmp
    mountPath: /tmp
  {{- if .Values.kafkaSecrets }}
  - name: kafka
    mountPath: /etc/linucb/kafka
    readOnly: true
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
