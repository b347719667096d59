global:
  scrape_interval: 5s
rule_files: [alerts.yaml, gateway-alerts.yaml]
scrape_configs:
  - job_name: linucb
    # The service's name resolves to every replica.
    dns_sd_configs:
      - {names: [linucb], type: A, port: 8080, refresh_interval: 5s}
    # The alerts and the dashboard select by namespace and job.
    relabel_configs:
      - {target_label: namespace, replacement: linucb}
  - job_name: linucb-gateway
    static_configs:
      - {targets: ["gateway:8000"], labels: {namespace: linucb}}
