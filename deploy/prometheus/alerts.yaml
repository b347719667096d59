# Written by `make generate`.
groups:
- name: linucb
  interval: 15s
  rules:
  - alert: LinucbBanditLosing
    expr: max(linucb_lift_high{namespace="linucb",job="linucb"}) < 0 and on () max(delta(linucb_experiment_contexts{namespace="linucb",job="linucb",group="bandit"}[30m]))
      > 0 and on () max(linucb_experiment_holdout{namespace="linucb",job="linucb"}) > 0
    for: 5m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: The bandit is losing. It earns less than the baseline, by more than chance explains.
      runbook_url: docs/guides/runbook.md#linucbbanditlosing
  - alert: LinucbCtrFell
    expr: sum(increase(linucb_clicks_total{namespace="linucb",job="linucb"}[30m])) < 0.7 * ( sum(increase(linucb_impressions_total{namespace="linucb",job="linucb"}[30m]))
      * sum(increase(linucb_clicks_total{namespace="linucb",job="linucb"}[6h] offset 30m)) / (sum(increase(linucb_impressions_total{namespace="linucb",job="linucb"}[6h]
      offset 30m)) > 0) > 200)
    for: 15m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: The CTR of the last 30 minutes is under 70% of that of the six hours before.
      runbook_url: docs/guides/runbook.md#linucbctrfell
  - alert: LinucbCtrNearOne
    expr: sum(increase(linucb_clicks_total{namespace="linucb",job="linucb"}[30m])) > 0.9 * (sum(increase(linucb_impressions_total{namespace="linucb",job="linucb"}[30m]))
      > 200)
    for: 5m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: Over 90% of impressions count as clicks. Is rewards.default = 1 on a topic that has impression events
        too?
      runbook_url: docs/guides/runbook.md#linucbctrnearone
  - alert: LinucbDown
    expr: absent(up{namespace="linucb",job="linucb"} == 1)
    for: 1m
    labels:
      severity: critical
      namespace: linucb
      job: linucb
    annotations:
      summary: No replica can be scraped.
      runbook_url: docs/guides/runbook.md#linucbdown
  - alert: LinucbGroupSizes
    expr: max(linucb_experiment_mismatch{namespace="linucb",job="linucb"}) == 1 and on () max(delta(linucb_experiment_contexts{namespace="linucb",job="linucb",group="bandit"}[30m]))
      > 0 and on () max(linucb_experiment_holdout{namespace="linucb",job="linucb"}) > 0
    for: 5m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: The holdout and the bandit's group have the wrong sizes, so the lift cannot be trusted.
      runbook_url: docs/guides/runbook.md#linucbgroupsizes
  - alert: LinucbLag
    expr: max by (input) (linucb_input_lag_records{namespace="linucb",job="linucb"}) > 10000
    for: 5m
    labels:
      severity: critical
      namespace: linucb
      job: linucb
    annotations:
      summary: Contexts or rewards are waiting in Kafka.
      runbook_url: docs/guides/runbook.md#linucblag
  - alert: LinucbLatency
    expr: histogram_quantile(0.99, sum by (le) (rate(linucb_recommendation_latency_seconds_bucket{namespace="linucb",job="linucb"}[5m])))
      > 0.25
    for: 10m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: More than 1% of recommendations take over 0.25 s.
      runbook_url: docs/guides/runbook.md#linucblatency
  - alert: LinucbLearningLag
    expr: max(linucb_journal_lag_records{namespace="linucb",job="linucb"}) > 10000
    for: 15m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: The model is falling behind the journal.
      runbook_url: docs/guides/runbook.md#linucblearninglag
  - alert: LinucbLearningPaused
    expr: max(linucb_learning_paused{namespace="linucb",job="linucb"}) == 1
    for: 15m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: Learning is paused, by hand or by the dead-feed guard.
      runbook_url: docs/guides/runbook.md#linucblearningpaused
  - alert: LinucbModelsDiffer
    expr: linucb_model_version{namespace="linucb",job="linucb"} < scalar(max(linucb_model_version{namespace="linucb",job="linucb"}
      offset 2m))
    for: 10m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: A replica has not reached the model that another had two minutes ago.
      runbook_url: docs/guides/runbook.md#linucbmodelsdiffer
  - alert: LinucbNoRewards
    expr: sum(increase(linucb_clicks_total{namespace="linucb",job="linucb"}[30m])) < 0.2 * (sum(increase(linucb_impressions_total{namespace="linucb",job="linucb"}[30m]))
      * max(linucb_expected_ctr{namespace="linucb",job="linucb"}) > 100) or ( sum(increase(linucb_recommendations_total{namespace="linucb",job="linucb"}[30m]))
      > 5000 unless sum(increase(linucb_rewards_total{namespace="linucb",job="linucb"}[30m])) > 0)
    for: 5m
    labels:
      severity: critical
      namespace: linucb
      job: linucb
    annotations:
      summary: Under a fifth of the expected clicks have come in 30 minutes, or no reward at all.
      runbook_url: docs/guides/runbook.md#linucbnorewards
  - alert: LinucbNotWorking
    expr: linucb_working{namespace="linucb",job="linucb"} == 0 unless ( (max_over_time(linucb_working{namespace="linucb",job="linucb"}[5m])
      == 0 unless linucb_working{namespace="linucb",job="linucb"} offset 5m) and on () linucb_working{namespace="linucb",job="linucb"}
      == 1)
    for: 30s
    labels:
      severity: critical
      namespace: linucb
      job: linucb
    annotations:
      summary: A replica cannot reach Kafka, or cannot join its consumer groups.
      runbook_url: docs/guides/runbook.md#linucbnotworking
  - alert: LinucbOutputsRefused
    expr: sum by (topic) (rate(linucb_refused_outputs_total{namespace="linucb",job="linucb"}[3m])) > 0
    for: 5m
    labels:
      severity: critical
      namespace: linucb
      job: linucb
    annotations:
      summary: Kafka keeps refusing the answers or dead letters for a topic, and they are dropped.
      runbook_url: docs/guides/runbook.md#linucboutputsrefused
  - alert: LinucbRefusals
    expr: sum by (reason) (rate(linucb_dead_letters_total{namespace="linucb",job="linucb"}[5m])) > scalar(0.01 *
      sum(rate(linucb_recommendations_total{namespace="linucb",job="linucb"}[5m])))
    for: 10m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: More than one input is refused for every 100 recommendations.
      runbook_url: docs/guides/runbook.md#linucbrefusals
  - alert: LinucbRegistryDelay
    expr: max(linucb_delayed_records{namespace="linucb",job="linucb"}) > 0
    for: 2m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: Records are waiting for their schema from the registry.
      runbook_url: docs/guides/runbook.md#linucbregistrydelay
  - alert: LinucbShedding
    expr: sum(rate(linucb_dead_letters_total{namespace="linucb",job="linucb",reason="expired"}[3m])) + sum(rate(linucb_stale_contexts_total{namespace="linucb",job="linucb"}[3m]))
      > 0.1 * ( sum(rate(linucb_dead_letters_total{namespace="linucb",job="linucb",reason="expired"}[3m])) + sum(rate(linucb_recommendations_total{namespace="linucb",job="linucb"}[3m])))
    for: 5m
    labels:
      severity: critical
      namespace: linucb
      job: linucb
    annotations:
      summary: More than 10% of contexts are refused as expired, or answered too late to be shown.
      runbook_url: docs/guides/runbook.md#linucbshedding
  - alert: LinucbSnapshotStale
    expr: max(linucb_snapshot_age_seconds{namespace="linucb",job="linucb"}) > 5 * 60
    for: 10m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: No snapshot has been written for five intervals.
      runbook_url: docs/guides/runbook.md#linucbsnapshotstale
  - alert: LinucbUnmatchedRewards
    expr: (sum(increase(linucb_rewards_total{namespace="linucb",job="linucb",outcome=~"unmatched|wrong_arm"}[30m]))
      > 20) / sum(increase(linucb_rewards_total{namespace="linucb",job="linucb"}[30m])) > 0.1
    for: 15m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: More than 10% of rewards match no impression, or name the wrong arm.
      runbook_url: docs/guides/runbook.md#linucbunmatchedrewards
  - alert: LinucbVoidEvents
    expr: sum(rate(linucb_repeated_contexts_total{namespace="linucb",job="linucb",outcome="void"}[10m])) > 0.01
      * sum(rate(linucb_recommendations_total{namespace="linucb",job="linucb"}[10m]))
    for: 15m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: More than 1% of events are void, because their answers named different arms.
      runbook_url: docs/guides/runbook.md#linucbvoidevents
  - alert: LinucbWindowsCutShort
    expr: sum(rate(linucb_capped_impressions_total{namespace="linucb",job="linucb"}[10m])) > 0
    for: 15m
    labels:
      severity: warning
      namespace: linucb
      job: linucb
    annotations:
      summary: The cap on open events is closing windows early, so late clicks are lost.
      runbook_url: docs/guides/runbook.md#linucbwindowscutshort
