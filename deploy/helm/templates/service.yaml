apiVersion: v1
kind: Service
metadata:
  {{- include "linucb.metadata" . | nindent 2 }}
spec:
  {{- if not .isGateway }}
  # Only for Prometheus to find the replicas.
  clusterIP: None
  # A replica that is not ready must still be scraped, or no alert could tell of it.
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "linucb.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ if .isGateway }}8000{{ else }}8080{{ end }}
      targetPort: http
