asyncapi: 3.0.0
info:
  title: linucb-service
  version: 0.1.0
  description: >
    A LinUCB recommendation service on Apache Kafka. The operations are the service's: an application sends what
    the service receives. The addresses are the defaults, and each can be changed under `[topics]`.
defaultContentType: application/json

servers:
  kafka:
    host: "{bootstrap}"
    protocol: kafka
    variables:
      bootstrap:
        default: localhost:9092

channels:
  contexts:
    address: "{name}.contexts"
    description: Requests for recommendations, with any key or none.
    parameters: &parameters
      name: {$ref: "#/components/parameters/name"}
    messages:
      context: {$ref: "#/components/messages/context"}
  recommendations:
    address: "{name}.recommendations"
    description: >
      An answer to every context whose id can be read, with its key and its correlation and trace headers.
      A context can be answered twice; take the first answer.
    parameters: *parameters
    messages:
      recommendation: {$ref: "#/components/messages/recommendation"}
      refusal: {$ref: "#/components/messages/refusal"}
  rewards:
    address: "{name}.rewards"
    description: Feedback on impressions, with any key or none. Repeats and order never matter.
    parameters: *parameters
    messages:
      reward: {$ref: "#/components/messages/reward"}
  arms:
    address: "{name}.arms"
    description: The catalogue, compacted and keyed by arm. A tombstone retires the arm of its key.
    parameters: *parameters
    messages:
      arm: {$ref: "#/components/messages/arm"}
  dead-letters:
    address: "{name}.dead-letters"
    description: Input that was refused, with the reason.
    parameters: *parameters
    messages:
      deadLetter: {$ref: "#/components/messages/deadLetter"}

operations:
  recommend:
    action: receive
    channel: {$ref: "#/channels/contexts"}
    reply:
      channel: {$ref: "#/channels/recommendations"}
  learn:
    action: receive
    channel: {$ref: "#/channels/rewards"}
  editCatalogue:
    action: receive
    channel: {$ref: "#/channels/arms"}
  refuse:
    action: send
    channel: {$ref: "#/channels/dead-letters"}

components:
  parameters:
    name:
      description: The `name` setting.
      default: linucb
  correlationIds:
    event:
      location: $message.payload#/event_id
  messages:
    context:
      correlationId: {$ref: "#/components/correlationIds/event"}
      headers:
        type: object
        properties:
          kafka_replyTopic:
            type: string
            description: A topic of `topics.replies`, to be answered on in place of the recommendations topic.
      payload: {$ref: context.json}
      examples:
        - payload: {event_id: e1, features: [0.1, 0.0, 0.7, 0.2, 0.0, 1.0], candidates: [a, b]}
    recommendation:
      correlationId: {$ref: "#/components/correlationIds/event"}
      payload: {$ref: recommendation.json}
      examples:
        - payload: {event_id: e1, arm: b, score: 0.31, probability: 1.0, model_version: 812}
    refusal:
      correlationId: {$ref: "#/components/correlationIds/event"}
      payload: {$ref: refusal.json}
      examples:
        - payload: {event_id: e2, error: {code: wrong_dimension, message: features has 5 values}}
    reward:
      correlationId: {$ref: "#/components/correlationIds/event"}
      payload: {$ref: reward.json}
      examples:
        - payload: {event_id: e1, reward: 1}
    arm:
      payload: {$ref: arm.json}
      examples:
        - payload: {arm: b, status: active, features: [0.3, 0.7]}
    deadLetter:
      description: The refused record's key and value, each cut at 100,000 bytes.
      contentType: application/octet-stream
      headers:
        type: object
        properties:
          linucb-error-code: {type: string}
          linucb-error-message: {type: string}
          linucb-topic: {type: string}
          linucb-partition: {type: string}
          linucb-offset: {type: string}
