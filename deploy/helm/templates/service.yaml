# For Prometheus to find the replicas. Applications talk only to Kafka.
apiVersion: v1
kind: Service
metadata:
  {{- include "linucb.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is not ready must still be scraped, or no alert could tell of it.
  publishNotReadyAddresses: true
  selector:
    {{- include "linucb.replicaLabels" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
