# From Strimzi's api module. The type of a condition is the resource's state, and a `Warning` may come with any.

- groups: [kafka.strimzi.io]
  kinds:
  - Kafka
  - KafkaBridge
  - KafkaConnect
  - KafkaConnector
  - KafkaMirrorMaker
  - KafkaMirrorMaker2
  - KafkaRebalance
  - KafkaTopic
  - KafkaUser
  cases:
  - is: Suspended
    when: conditions.ReconciliationPaused.status == 'True'
  - is: Degraded
    when: conditions.NotReady.status == 'True' && conditions.NotReady.?reason.orValue('') != 'Creating'
    because: conditions.NotReady.text
  - is: Degraded
    when: conditions.Ready.status == 'False'
  - is: Degraded
    when: >-
      status.connectorStatus.connector.state == 'FAILED'
        || status.connectorStatus.tasks.exists(task, task.state == 'FAILED')
    because: "'the connector or one of its tasks has failed; see status.connectorStatus'"
  # A rebalance rests in the first two until someone acts, and a topic in the third while it is not managed.
  - is: Healthy
    when: "['ProposalReady', 'Stopped', 'Unmanaged'].exists(name, conditions[name].status == 'True')"
  requires: [Ready]
