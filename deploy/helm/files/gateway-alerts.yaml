# As alerts.yaml, for the gateway, which is scraped under a job of its own.
# Each `for` on a rate outlasts its range, so the restart of one replica or broker fires nothing.
{{- $requests := print "linucb_gateway_requests_total{" .series }}

LinucbGatewayDown:
  summary: No gateway can be scraped.
  severity: critical
  for: 1m
  expr: absent(up{ {{- .series }}} == 1)

# A fallback has the status 200.
LinucbGatewayUnanswered:
  summary: More than 5% of requests for a recommendation get their baseline or fail.
  severity: critical
  for: 5m
  expr: >
    sum(rate(linucb_gateway_fallbacks_total{ {{- .series }}}[3m]))
    + sum(rate({{ $requests }},path="/v1/recommend",status=~"429|499|5.."}[3m]))
    > 0.05 * sum(rate({{ $requests }},path="/v1/recommend"}[3m]))

LinucbGatewayRewardsFailing:
  summary: More than 1% of requests with rewards fail, so clicks are lost unless callers send them again.
  severity: critical
  for: 5m
  expr: >
    sum(rate({{ $requests }},path="/v1/rewards",status=~"429|5.."}[3m]))
    > 0.01 * sum(rate({{ $requests }},path="/v1/rewards"}[3m]))

# These never reach Kafka, so the replicas' LinucbRefusals does not see them.
LinucbGatewayRefusals:
  summary: More than 1% of the requests to a path are invalid or lack the right token.
  severity: warning
  for: 10m
  expr: >
    sum by (path) (rate({{ $requests }},path=~"/v1/.+",status=~"401|403|409|413|422"}[5m]))
    > 0.01 * sum by (path) (rate({{ $requests }}}[5m]))
