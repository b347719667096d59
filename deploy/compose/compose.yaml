# A trial on one machine: `docker compose up --build`, then open http://localhost:3000.
# Kafka is at localhost:9092, and the gateway at localhost:8000 with the token `trial`.
# Nothing here has a real password, so every port is published on loopback only.
name: linucb

x-linucb: &linucb
  build: ../..
  read_only: true
  cap_drop: [ALL]
  restart: on-failure
  environment:
    LINUCB_CONFIG: /etc/linucb/linucb.toml
  volumes:
    - ./linucb.toml:/etc/linucb/linucb.toml:ro

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,INTERNAL://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  linucb:
    <<: *linucb
    deploy:
      replicas: 2
    stop_grace_period: 30s
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 5s
      retries: 24

  gateway:
    <<: *linucb
    command: [gateway]
    ports: ["127.0.0.1:8000:8000"]
    environment:
      LINUCB_CONFIG: /etc/linucb/linucb.toml
      LINUCB_GATEWAY__HOST: 0.0.0.0
      LINUCB_GATEWAY__TOKEN: ${LINUCB_GATEWAY__TOKEN:-trial}
      LINUCB_GATEWAY__EDITOR_TOKEN: ${LINUCB_GATEWAY__EDITOR_TOKEN:-trial-editor}
    stop_grace_period: 30s
    depends_on:
      linucb: {condition: service_healthy}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 5s
      retries: 24

  readers:
    <<: *linucb
    command: [simulate, --seconds, "0", --rate, "200"]
    depends_on:
      linucb: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - ../prometheus/gateway-alerts.yaml:/etc/prometheus/gateway-alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/linucb.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/linucb.yaml:ro
      - ../helm/files/dashboard.json:/etc/dashboards/linucb.json:ro
