# Written by `make generate`.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linucb
  namespace: linucb
  labels:
    app.kubernetes.io/name: linucb
    app.kubernetes.io/instance: linucb
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: linucb
      app.kubernetes.io/instance: linucb
      app.kubernetes.io/component: replica
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: linucb
  namespace: linucb
  labels:
    app.kubernetes.io/name: linucb
    app.kubernetes.io/instance: linucb
data:
  linucb.toml: |
    kafka.bootstrap_servers = "kafka:9092"
---
apiVersion: v1
kind: Service
metadata:
  name: linucb
  namespace: linucb
  labels:
    app.kubernetes.io/name: linucb
    app.kubernetes.io/instance: linucb
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: linucb
    app.kubernetes.io/instance: linucb
    app.kubernetes.io/component: replica
  ports:
  - name: http
    port: 8080
    targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: linucb
  namespace: linucb
  labels:
    app.kubernetes.io/name: linucb
    app.kubernetes.io/instance: linucb
spec:
  replicas: 2
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: linucb
      app.kubernetes.io/instance: linucb
      app.kubernetes.io/component: replica
  template:
    metadata:
      labels:
        app.kubernetes.io/component: replica
        app.kubernetes.io/instance: linucb
        app.kubernetes.io/name: linucb
      annotations:
        checksum/settings: 9d06f7450f2b46f36af2c96a9ee4c56a438027a7372a33cb495ee93715f0c4dd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
        fsGroup: 65532
        runAsGroup: 65532
        runAsUser: 65532
      volumes:
      - name: settings
        configMap:
          name: linucb
      - name: tmp
        emptyDir: {}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: linucb
            app.kubernetes.io/instance: linucb
            app.kubernetes.io/component: replica
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: linucb
            app.kubernetes.io/instance: linucb
            app.kubernetes.io/component: replica
      containers:
      - args:
        - serve
        name: linucb
        image: linucb-service:0.1.0
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        resources:
          limits:
            memory: 2304M
          requests:
            cpu: '1'
            memory: 349M
        env:
        - name: LINUCB_CONFIG
          value: /etc/linucb/settings/linucb.toml
        - name: LINUCB_HTTP__HOST
          value: 0.0.0.0
        volumeMounts:
        - name: settings
          mountPath: /etc/linucb/settings
          readOnly: true
        - name: tmp
          mountPath: /tmp
        ports:
        - name: http
          containerPort: 8080
        startupProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 150
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 5
          timeoutSeconds: 3
        livenessProbe:
          httpGet:
            path: /livez
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
