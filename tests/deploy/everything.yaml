# Every option of the chart, switched on.
image: {repository: example.com/linucb-service, tag: "1.2", pullSecrets: [pull]}
replicas: 3
settings:
  name: shop
  arms: [a, b]
  kafka: {bootstrap.servers: "kafka:9093", security.protocol: SASL_SSL, sasl.mechanism: SCRAM-SHA-512, sasl.username: shop}
  topics: {contexts: page-views, dead_letters: refused, replies: [replies-1, replies-2], partitions: 6}
  journal: {partitions: 4, retention_days: 30.5}
  rewards: {window_seconds: 604800}
  snapshots: {interval_seconds: 300}
kafkaSecrets:
  sasl.password: {secret: shop-linucb, key: password}
  ssl.ca.location: {secret: main-cluster-ca-cert, key: ca.crt}
serviceAccount: {create: true, annotations: {iam.gke.io/gcp-service-account: shop@example.iam.gserviceaccount.com}}
resources: {requests: {cpu: 500m}}
podAnnotations: {team: shop}
podLabels: {team: shop}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: spot, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
priorityClassName: system-cluster-critical
extraEnv: [{name: TZ, value: UTC}]
extraVolumes: [{name: reduction, configMap: {name: reduction}}]
extraVolumeMounts: [{name: reduction, mountPath: /etc/reduction}]
gateway:
  enabled: true
  replicas: 4
  token: {secret: tokens}
  editorToken: {secret: tokens}
  kafka: {sasl_username: shop-gateway}
  kafkaSecrets:
    sasl.password: {secret: shop-linucb-gateway, key: password}
  serviceAccount: {create: true}
  callers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}]
serviceMonitor: {enabled: true, labels: {release: monitoring}}
alerts: {enabled: true, labels: {release: monitoring}, disabled: [LinucbLatency], lagRecords: 2000000}
dashboard: {enabled: true}
networkPolicy:
  enabled: true
  kafkaPeers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kafka}}}]
  cloudIdentity: gke
  extraEgress: [{ports: [{port: 443}]}]
autoscaling: {enabled: true, prometheusAddress: "http://prometheus.monitoring:9090"}
strimzi: {cluster: main, topics: {enabled: true}, user: {enabled: true}}
