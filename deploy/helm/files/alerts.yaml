# A template, for templates/prometheus-rule.yaml. Each alert has a section in docs/guides/runbook.md.
# Counters are per replica, so they are summed. The lag gauges cover all replicas, so the largest is taken.
{{- $s := printf "{%s}" .series }}

LinucbDown:
  summary: No replica can be scraped.
  severity: critical
  for: 1m
  expr: absent(up{{ $s }} == 1)

# A new replica has five minutes to load the model, as in the startup probe, provided that another one works.
LinucbNotWorking:
  summary: A replica cannot reach Kafka, or cannot join its consumer groups.
  severity: critical
  for: 30s
  expr: >
    linucb_working{{ $s }} == 0
    unless (
    (max_over_time(linucb_working{{ $s }}[5m]) == 0 unless linucb_working{{ $s }} offset 5m)
    and on () linucb_working{{ $s }} == 1)

LinucbLag:
  summary: Contexts or rewards are waiting in Kafka.
  severity: critical
  for: 5m
  expr: max by (input) (linucb_input_lag_records{{ $s }}) > {{ int .alerts.lagRecords }}

# Shedding keeps the lag low, so LinucbLag does not see an overload. `for` outlasts the range, and so one restart.
LinucbShedding:
  summary: More than 10% of contexts are refused as expired, or answered too late to be shown.
  severity: critical
  for: 5m
  expr: >
    sum(rate(linucb_dead_letters_total{ {{- .series }},reason="expired"}[3m]))
    + sum(rate(linucb_stale_contexts_total{{ $s }}[3m]))
    > 0.1 * (
    sum(rate(linucb_dead_letters_total{ {{- .series }},reason="expired"}[3m]))
    + sum(rate(linucb_recommendations_total{{ $s }}[3m])))

LinucbOutputsRefused:
  summary: Kafka keeps refusing the answers or dead letters for a topic, and they are dropped.
  severity: critical
  for: 5m
  expr: sum by (topic) (rate(linucb_refused_outputs_total{{ $s }}[3m])) > 0

LinucbRegistryDelay:
  summary: Records are waiting for their schema from the registry.
  severity: warning
  for: 2m
  expr: max(linucb_delayed_records{{ $s }}) > 0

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

# With 100 clicks expected, a halved CTR is four standard deviations above a fifth of them. The second condition is
# for a bandit that has never had a click, and so has no usual CTR.
LinucbNoRewards:
  summary: Under a fifth of the expected clicks have come in 30 minutes, or no reward at all.
  severity: critical
  for: 5m
  expr: >
    sum(increase(linucb_clicks_total{{ $s }}[30m]))
    < 0.2 * (sum(increase(linucb_impressions_total{{ $s }}[30m])) * max(linucb_expected_ctr{{ $s }}) > 100)
    or (
    sum(increase(linucb_recommendations_total{{ $s }}[30m])) > 5000
    unless sum(increase(linucb_rewards_total{{ $s }}[30m])) > 0)

LinucbCtrNearOne:
  summary: Over 90% of impressions count as clicks. Is rewards.default = 1 on a topic that has impression events too?
  severity: warning
  for: 5m
  expr: >
    sum(increase(linucb_clicks_total{{ $s }}[30m]))
    > 0.9 * (sum(increase(linucb_impressions_total{{ $s }}[30m])) > 200)

# The counts outlast the experiment, so these two fire only while the bandit's group grows and there is a holdout.
{{- $running := printf "and on () max(delta(linucb_experiment_contexts{%s,group=\"bandit\"}[30m])) > 0 and on () max(linucb_experiment_holdout%s) > 0" .series $s }}
LinucbBanditLosing:
  summary: The bandit is losing. It earns less than the baseline, by more than chance explains.
  severity: warning
  for: 5m
  expr: max(linucb_lift_high{{ $s }}) < 0 {{ $running }}

LinucbGroupSizes:
  summary: The holdout and the bandit's group have the wrong sizes, so the lift cannot be trusted.
  severity: warning
  for: 5m
  expr: max(linucb_experiment_mismatch{{ $s }}) == 1 {{ $running }}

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
