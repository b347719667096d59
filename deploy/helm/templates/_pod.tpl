{{/* What all pods share. That of `helm test` is like a replica's, so that it checks what they will meet. */}}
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
        {{- include "linucb.secretFiles" . | nindent 8 }}
  {{- end }}
  {{- with .Values.registrySecrets }}
  - name: registry
    projected:
      sources:
        {{- include "linucb.secretFiles" . | nindent 8 }}
  {{- end }}
  {{- with .tokens }}
  - name: tokens
    projected:
      sources:
        {{- include "linucb.secretFiles" . | nindent 8 }}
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
  {{- if .isGateway }}
  {{- toYaml .Values.gateway.resources | nindent 2 }}
  {{- else }}
  {{- include "linucb.resources" . | nindent 2 }}
  {{- end }}
env:
  - name: LINUCB_CONFIG
    value: /etc/linucb/settings/linucb.toml
  - name: LINUCB_{{ if .isGateway }}GATEWAY{{ else }}HTTP{{ end }}__HOST
    value: 0.0.0.0
  {{- range $setting, $_ := .tokens }}
  - name: LINUCB_GATEWAY__{{ upper $setting }}_FILE
    value: /etc/linucb/tokens/{{ $setting }}
  {{- end }}
  {{- range $property, $_ := .Values.kafkaSecrets }}
  - name: LINUCB_KAFKA__{{ include "linucb.secretVariable" $property }}
    value: /etc/linucb/kafka/{{ $property }}
  {{- end }}
  {{- range $property, $_ := .Values.registrySecrets }}
  - name: LINUCB_SCHEMA_REGISTRY__{{ include "linucb.secretVariable" $property }}
    value: /etc/linucb/registry/{{ $property }}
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
  {{- if .Values.registrySecrets }}
  - name: registry
    mountPath: /etc/linucb/registry
    readOnly: true
  {{- end }}
  {{- if .tokens }}
  - name: tokens
    mountPath: /etc/linucb/tokens
    readOnly: true
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* A property to the end of its variable's name. A location is the file's path, and any other is read from the file. */}}
{{- define "linucb.secretVariable" -}}
{{ . | replace "." "_" | upper }}{{ if not (hasSuffix "location" .) }}_FILE{{ end }}
{{- end -}}

{{/* The sources of a projected volume, from a map of file names to {secret, key}. */}}
{{- define "linucb.secretFiles" -}}
{{- range $file, $source := . }}
- secret:
    name: {{ quote $source.secret }}
    items:
      - key: {{ quote $source.key }}
        path: {{ $file }}
{{- end }}
{{- end -}}
