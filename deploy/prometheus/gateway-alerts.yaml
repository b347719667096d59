# Written by `make generate`.
groups:
- name: linucb-gateway
  interval: 15s
  rules:
  - alert: LinucbGatewayDown
    expr: absent(up{namespace="linucb",job="linucb-gateway"} == 1)
    for: 1m
    labels:
      severity: critical
      namespace: linucb
      job: linucb-gateway
    annotations:
      summary: No gateway can be scraped.
      runbook_url: docs/guides/runbook.md#linucbgatewaydown
  - alert: LinucbGatewayRefusals
    expr: sum by (path) (rate(linucb_gateway_requests_total{namespace="linucb",job="linucb-gateway",path=~"/v1/.+",status=~"401|403|409|413|422"}[5m]))
      > 0.01 * sum by (path) (rate(linucb_gateway_requests_total{namespace="linucb",job="linucb-gateway"}[5m]))
    for: 10m
    labels:
      severity: warning
      namespace: linucb
      job: linucb-gateway
    annotations:
      summary: More than 1% of the requests to a path are invalid or lack the right token.
      runbook_url: docs/guides/runbook.md#linucbgatewayrefusals
  - alert: LinucbGatewayRewardsFailing
    expr: sum(rate(linucb_gateway_requests_total{namespace="linucb",job="linucb-gateway",path="/v1/rewards",status=~"429|5.."}[3m]))
      > 0.01 * sum(rate(linucb_gateway_requests_total{namespace="linucb",job="linucb-gateway",path="/v1/rewards"}[3m]))
    for: 5m
    labels:
      severity: critical
      namespace: linucb
      job: linucb-gateway
    annotations:
      summary: More than 1% of requests with rewards fail, so clicks are lost unless callers send them again.
      runbook_url: docs/guides/runbook.md#linucbgatewayrewardsfailing
  - alert: LinucbGatewayUnanswered
    expr: sum(rate(linucb_gateway_fallbacks_total{namespace="linucb",job="linucb-gateway"}[3m])) + sum(rate(linucb_gateway_requests_total{namespace="linucb",job="linucb-gateway",path="/v1/recommend",status=~"429|499|5.."}[3m]))
      > 0.05 * sum(rate(linucb_gateway_requests_total{namespace="linucb",job="linucb-gateway",path="/v1/recommend"}[3m]))
    for: 5m
    labels:
      severity: critical
      namespace: linucb
      job: linucb-gateway
    annotations:
      summary: More than 5% of requests for a recommendation get their baseline or fail.
      runbook_url: docs/guides/runbook.md#linucbgatewayunanswered
