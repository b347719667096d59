image:
  # Build the project's Dockerfile, and push it where the cluster can pull it.
  repository: linucb-service
  # The chart's appVersion unless set.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# With autoscaling, the least number.
replicas: 2

# The service's settings, as in docs/reference/settings.md, except [http] and the gateway's address and tokens.
# A change rolls the pods.
settings:
  # Any librdkafka property, with dots or underscores. bootstrap_servers is required.
  kafka: {}

# Kafka properties that come from existing Secrets. Each is mounted as a file; a property that ends in
# "location" gets the file's path, and any other its content.
#   sasl.password: {secret: linucb, key: password}
#   ssl.ca.location: {secret: kafka-cluster-ca-cert, key: ca.crt}
kafkaSecrets: {}

# The same for properties of settings.schema_registry. The gateway does not get them.
#   basic.auth.user.info: {secret: registry, key: user-info}
registrySecrets: {}

# The pods' identity, for a Kafka that takes a cloud's tokens. They use the namespace's default account unless this
# creates one or names an existing one.
serviceAccount:
  create: false
  # With create, the Deployment's name unless set.
  name: ""
  # Such as eks.amazonaws.com/role-arn or iam.gke.io/gcp-service-account. A change rolls the pods.
  annotations: {}

# The load that the requests and the memory limit are worked out for, by the rules in docs/reference/sizing.md.
sizing:
  arms: 1000
  contextsPerSecond: 1000
  # The columns of a context. 0 takes settings.features.dimension; named features need a number.
  features: 0

# Overrides what sizing gives, key by key.
resources: {}

podAnnotations: {}
podLabels: {}
# On OpenShift, set these three to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The HTTP API, as a Deployment and a Service of its own on port 8000. It shares the image, the settings and the pod
# options above. Each of serviceMonitor, alerts, networkPolicy and strimzi.user also makes an object for it.
gateway:
  enabled: false
  replicas: 2
  # Bearer tokens, from existing Secrets. The first is required. Without the second, the gateway edits no arms.
  token: {secret: "", key: token}
  editorToken: {secret: "", key: editor-token}
  # The gateway needs other rights in Kafka than a replica. These are laid over settings.kafka and kafkaSecrets.
  kafka: {}
  kafkaSecrets: {}
  # As serviceAccount above, which the gateway does not use.
  serviceAccount:
    create: false
    name: ""
    annotations: {}
  # The NetworkPolicy peers that may call. If empty, the pods of the release's namespace.
  callers: []
  resources:
    requests: {cpu: 500m, memory: 200M}
    limits: {memory: 1G}

serviceMonitor:
  enabled: false
  # What your Prometheus selects ServiceMonitors by.
  labels: {}
  interval: 15s

# A PrometheusRule. Its alerts select the labels that the ServiceMonitor gives: namespace and job.
alerts:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []
  # Where your copy of docs/guides/runbook.md can be read.
  runbookUrl: docs/guides/runbook.md
  # The 99th percentile, and the unread records of an input, above which an alert fires.
  latencySeconds: 0.25
  lagRecords: 10000

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Lets in only Prometheus and the gateway's callers, and lets out only DNS and Kafka.
networkPolicy:
  enabled: false
  prometheusNamespace: monitoring
  # Amazon MSK has SCRAM on 9096 and IAM on 9098.
  kafkaPorts: [9092, 9093, 9094, 9096, 9098]
  # NetworkPolicy peers. If empty, those ports are open to any address.
  kafkaPeers: []
  # Also lets out the calls that fetch a cloud's credentials: irsa, eks-pod-identity or gke.
  cloudIdentity: none
  # More egress rules, such as one for an OAuth server or the schema registry.
  extraEgress: []

# KEDA, on the lag of the contexts topic as Prometheus has it, so KEDA needs no Kafka credentials.
autoscaling:
  enabled: false
  prometheusAddress: ""
  # 0 takes settings.topics.partitions, which is also the most allowed.
  maxReplicas: 0
  # KEDA asks for one replica for this many waiting contexts.
  lagPerReplica: 5000

strimzi:
  # The name of the Kafka resource, and the namespace that its operators watch, if not the release's.
  cluster: ""
  namespace: ""
  topics:
    enabled: false
    # The roles of topics that someone else manages, such as [contexts, rewards].
    existing: []
  user:
    enabled: false
    authentication: scram-sha-512
