{{- if .Values.autoscaling.enabled -}}
{{- $partitions := int (include "linucb.settings" . | fromJson).topics.partitions -}}
{{- $most := .Values.autoscaling.maxReplicas | default $partitions | int -}}
{{- if or (gt $most $partitions) (lt $most (int .Values.replicas)) }}
{{- fail (printf "autoscaling.maxReplicas: must be from replicas (%v) to settings.topics.partitions (%d)" .Values.replicas $partitions) }}
{{- end -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "linucb.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "linucb.name" . }}
  minReplicaCount: {{ .Values.replicas }}
  maxReplicaCount: {{ $most }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Lag is near zero whenever the replicas keep up, so it cannot tell how many are spare.
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies:
            - {type: Pods, value: 1, periodSeconds: 600}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling.prometheusAddress: give the URL of Prometheus" .Values.autoscaling.prometheusAddress | quote }}
        query: max(linucb_input_lag_records{ {{- include "linucb.series" . }},input="contexts"})
        threshold: {{ .Values.autoscaling.lagPerReplica | int | quote }}
        # No data is a fault, and no reason to scale down.
        ignoreNullValues: "false"
{{- end }}
