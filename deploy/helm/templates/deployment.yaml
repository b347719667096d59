apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "linucb.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # A new replica has taken its partitions before an old one leaves.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "linucb.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "linucb.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/settings: {{ toJson .Values.settings | sha256sum | quote }}
        {{- with .Values.serviceAccount.annotations }}
        checksum/service-account: {{ toJson . | sha256sum | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "linucb.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "linucb.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - args: [{{ if .isGateway }}gateway{{ else }}serve{{ end }}]
          {{- include "linucb.container" . | nindent 10 }}
          ports:
            - name: http
              containerPort: {{ if .isGateway }}8000{{ else }}8080{{ end }}
          # Five minutes to load the model and the catalogue.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
