apiVersion: v1
kind: Pod
metadata:
  name: {{ include "linucb.name" . }}-check
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "linucb.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  {{- include "linucb.pod" . | nindent 2 }}
  containers:
    - args: [check]
      {{- include "linucb.container" . | nindent 6 }}
