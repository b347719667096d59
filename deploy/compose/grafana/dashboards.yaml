apiVersion: 1
providers:
  - name: linucb
    type: file
    options:
      path: /etc/dashboards
