# Written by `make generate`.
defaults:
  features:
    dimension: 6
    named: {}
    reduction: null
  rewards:
    window_seconds: 600.0
    silence: no_click
    max: 1.0
    default: null
    pause_when: few_clicks
    events: []
  journal:
    partitions: 12
    retention_days: 7.0
    max_open_events: null
  name: linucb
  topics:
    contexts: null
    rewards: null
    arms: null
    recommendations: null
    dead_letters: null
    replies: []
    partitions: 12
    replication_factor: null
  snapshots:
    interval_seconds: 60.0
    keep: 10
    keep_hourly: 48
topics:
  contexts:
    partitions:
      least: 0
      times: 1.0
      section: topics
      key: partitions
    config:
      cleanup.policy: delete
      unclean.leader.election.enable: 'false'
      retention.ms:
        least: 604800000
        times: 3000.0
        section: rewards
        key: window_seconds
  rewards:
    partitions:
      least: 0
      times: 1.0
      section: topics
      key: partitions
    config:
      cleanup.policy: delete
      unclean.leader.election.enable: 'false'
      retention.ms:
        least: 604800000
        times: 3000.0
        section: rewards
        key: window_seconds
  arms:
    partitions: 1
    config:
      cleanup.policy: compact
      unclean.leader.election.enable: 'false'
  recommendations:
    partitions:
      least: 0
      times: 1.0
      section: topics
      key: partitions
    config:
      cleanup.policy: delete
      unclean.leader.election.enable: 'false'
      retention.ms: '86400000'
  dead-letters:
    partitions: 1
    config:
      cleanup.policy: delete
      unclean.leader.election.enable: 'false'
      retention.ms: '604800000'
  journal:
    partitions:
      least: 0
      times: 1.0
      section: journal
      key: partitions
    config:
      cleanup.policy: delete
      unclean.leader.election.enable: 'false'
      message.timestamp.type: LogAppendTime
      retention.ms:
        least: 0
        times: 86400000.0
        section: journal
        key: retention_days
      retention.bytes: '-1'
      segment.ms: '86400000'
      max.message.bytes: '1048588'
  updates:
    partitions: 1
    config:
      cleanup.policy: delete
      unclean.leader.election.enable: 'false'
      retention.ms: '-1'
      retention.bytes: '-1'
      segment.bytes: '134217728'
      max.message.bytes: '1048588'
  snapshots:
    partitions: 2
    config:
      cleanup.policy: compact
      unclean.leader.election.enable: 'false'
      segment.ms: '3600000'
      segment.bytes: '134217728'
      max.message.bytes: '1048588'
rights:
- type: topic
  role: contexts
  patternType: literal
  operations:
  - Read
- type: topic
  role: rewards
  patternType: literal
  operations:
  - Read
- type: topic
  role: arms
  patternType: literal
  operations:
  - Read
  - DescribeConfigs
- type: topic
  role: recommendations
  patternType: literal
  operations:
  - Write
  - DescribeConfigs
- type: topic
  role: dead-letters
  patternType: literal
  operations:
  - Write
  - DescribeConfigs
- type: topic
  role: journal
  patternType: literal
  operations:
  - Read
  - Write
  - DescribeConfigs
- type: topic
  role: updates
  patternType: literal
  operations:
  - Read
  - Write
  - Delete
  - DescribeConfigs
- type: topic
  role: snapshots
  patternType: literal
  operations:
  - Read
  - Write
  - DescribeConfigs
- type: topic
  role: replies
  patternType: literal
  operations:
  - Write
- type: group
  role: decide
  patternType: literal
  operations:
  - Read
- type: group
  role: forward
  patternType: literal
  operations:
  - Read
- type: group
  role: join
  patternType: literal
  operations:
  - Read
- type: group
  role: keeper
  patternType: literal
  operations:
  - Read
- type: group
  role: reader
  patternType: literal
  operations:
  - Describe
callerRights:
- type: topic
  role: contexts
  patternType: literal
  operations:
  - Write
- type: topic
  role: rewards
  patternType: literal
  operations:
  - Write
- type: topic
  role: recommendations
  patternType: literal
  operations:
  - Read
- type: group
  role: reader
  patternType: literal
  operations:
  - Describe
editorRights:
- type: topic
  role: arms
  patternType: literal
  operations:
  - Write
