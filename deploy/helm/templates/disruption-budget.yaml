apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "linucb.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "linucb.selector" . | nindent 6 }}
