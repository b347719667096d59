{{- if not (regexMatch "bootstrap[._]servers" (toJson (list .Values.settings.kafka .Values.kafkaSecrets))) }}
{{- fail "settings.kafka.bootstrap_servers: give the address of Kafka, such as kafka:9092" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "linucb.metadata" . | nindent 2 }}
data:
  linucb.toml: |
    {{- include "linucb.toml" (list "" .Values.settings) | trim | nindent 4 }}
