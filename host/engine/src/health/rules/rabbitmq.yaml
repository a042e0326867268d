# From RabbitMQ's cluster operator and messaging topology operator.

- groups: [rabbitmq.com]
  kinds: [RabbitmqCluster]
  cases:
  - is: Suspended
    when: metadata.labels['rabbitmq.com/pauseReconciliation'] == 'true'
  - is: Degraded
    when: conditions.ReconcileSuccess.status == 'False'
    because: conditions.ReconcileSuccess.text
  - is: Healthy
    when: spec.replicas == 0 && conditions.ReconcileSuccess.status == 'True'
    because: "'it is scaled to zero'"
  requires: [ClusterAvailable, AllReplicasReady, ReconcileSuccess]

- groups: [rabbitmq.com]
  kinds:
  - Binding
  - Exchange
  - Federation
  - OperatorPolicy
  - Permission
  - Policy
  - Queue
  - SchemaReplication
  - Shovel
  - SuperStream
  - TopicPermission
  - User
  - Vhost
  cases:
  - is: Degraded
    when: conditions.Ready.status == 'False'
  requires: [Ready]
