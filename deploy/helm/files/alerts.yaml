# A template, for templates/prometheus-rule.yaml. Each alert has a section in docs/runbook.md.
# Counters are per replica, so they are summed. The lag gauges cover all replicas, so the largest is taken.
{{- $s := printf "{%s}" .series }}

LinucbDown:
  summary: No replica can be scraped.
  severity: critical
  for: 3m
  expr: absent(up{{ $s }} == 1)

LinucbLag:
  summary: Contexts or rewards are waiting in Kafka.
  severity: critical
  for: 5m
  expr: max by (input) (linucb_input_lag_records{{ $s }}) > {{ int .alerts.lagRecords }}

LinucbLatency:
  summary: More than 1% of recommendations take over {{ .alerts.latencySeconds }} s.
  severity: warning
  for: 10m
  expr: >
    histogram_quantile(0.99, sum by (le) (rate(linucb_recommendation_latency_seconds_bucket{{ $s }}[5m])))
    > {{ .alerts.latencySeconds }}

LinucbRefusals:
  summary: More than one input is refused for every 100 recommendations.
  severity: warning
  for: 10m
  expr: >
    sum by (reason) (rate(linucb_dead_letters_total{{ $s }}[5m]))
    > scalar(0.01 * sum(rate(linucb_recommendations_total{{ $s }}[5m])))

# With 200 clicks expected, a fall of 30% is four standard deviations.
LinucbCtrFell:
  summary: The CTR of the last 30 minutes is under 70% of that of the six hours before.
  severity: warning
  for: 15m
  expr: >
    sum(increase(linucb_clicks_total{{ $s }}[30m]))
    < 0.7 * (
    sum(increase(linucb_impressions_total{{ $s }}[30m]))
    * sum(increase(linucb_clicks_total{{ $s }}[6h] offset 30m))
    / (sum(increase(linucb_impressions_total{{ $s }}[6h] offset 30m)) > 0)
    > 200)

LinucbNoRewards:
  summary: Over 5,000 recommendations in 30 minutes, and not one reward.
  severity: critical
  for: 5m
  expr: >
    sum(increase(linucb_recommendations_total{{ $s }}[30m])) > 5000
    unless sum(increase(linucb_rewards_total{{ $s }}[30m])) > 0

LinucbLearningPaused:
  summary: Learning is paused, by hand or by the dead-feed guard.
  severity: warning
  for: 15m
  expr: max(linucb_learning_paused{{ $s }}) == 1

LinucbLearningLag:
  summary: The model is falling behind the journal.
  severity: warning
  for: 15m
  expr: max(linucb_journal_lag_records{{ $s }}) > {{ int .alerts.lagRecords }}

LinucbUnmatchedRewards:
  summary: More than 10% of rewards match no impression, or name the wrong arm.
  severity: warning
  for: 15m
  expr: >
    (sum(increase(linucb_rewards_total{ {{- .series }},outcome=~"unmatched|wrong_arm"}[30m])) > 20)
    / sum(increase(linucb_rewards_total{{ $s }}[30m])) > 0.1

# A crash voids a few batches at once; `for` outlasts the range, so one crash does not fire this.
LinucbVoidEvents:
  summary: More than 1% of events are void, because their answers named different arms.
  severity: warning
  for: 15m
  expr: >
    sum(rate(linucb_repeated_contexts_total{ {{- .series }},outcome="void"}[10m]))
    > 0.01 * sum(rate(linucb_recommendations_total{{ $s }}[10m]))

LinucbWindowsCutShort:
  summary: The cap on open events is closing windows early, so late clicks are lost.
  severity: warning
  for: 15m
  expr: sum(rate(linucb_capped_impressions_total{{ $s }}[10m])) > 0

LinucbSnapshotStale:
  summary: No snapshot has been written for five intervals.
  severity: warning
  for: 10m
  expr: max(linucb_snapshot_age_seconds{{ $s }}) > 5 * {{ .settings.snapshots.interval_seconds }}

# Replicas are scraped at different moments, so their versions are never compared at one time.
LinucbModelsDiffer:
  summary: A replica has not reached the model that another had two minutes ago.
  severity: warning
  for: 10m
  expr: linucb_model_version{{ $s }} < scalar(max(linucb_model_version{{ $s }} offset 2m))
