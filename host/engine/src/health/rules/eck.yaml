# From Elastic Cloud on Kubernetes' pkg/apis.

- groups: [elasticsearch.k8s.elastic.co]
  kinds: [Elasticsearch]
  cases:
  - &unmanaged
    is: Suspended
    when: metadata.annotations['eck.k8s.elastic.co/managed'] == 'false'
  - is: Degraded
    when: status.phase in ['Invalid', 'Stalled']
    because: &phase "'its phase is ' + status.phase"
  - &red
    is: Degraded
    when: status.health == 'red'
    because: &health "'its health is ' + status.health"
  - is: Progressing
    when: status.phase != 'Ready'
    because: *phase
  - &green
    is: Healthy
    when: status.health == 'green'
    because: *health
  # A single node has nowhere to put the replicas of its shards, and so stays yellow.
  - is: Healthy
    when: status.health == 'yellow' && spec.nodeSets.map(set, set.count) == [1]
    because: *health
  - &unready
    is: Progressing
    because: *health

- groups:
  - agent.k8s.elastic.co
  - apm.k8s.elastic.co
  - beat.k8s.elastic.co
  - enterprisesearch.k8s.elastic.co
  - kibana.k8s.elastic.co
  - logstash.k8s.elastic.co
  - maps.k8s.elastic.co
  kinds: [Agent, ApmServer, Beat, EnterpriseSearch, Kibana, Logstash, ElasticMapsServer]
  cases:
  - *unmanaged
  - is: Degraded
    when: status.exists(field, field.endsWith('ssociationStatus') && status[field] == 'Failed')
  - *red
  - is: Progressing
    when: status.exists(field, field.endsWith('ssociationStatus') && status[field] == 'Pending')
    because: "'it is not connected to the other parts of its stack yet'"
  - *green
  # Early releases gave a Logstash no health.
  - is: Healthy
    when: "!has(status.health) && status.availableNodes >= status.expectedNodes"
  - *unready

- groups: [stackconfigpolicy.k8s.elastic.co]
  kinds: [StackConfigPolicy]
  cases:
  - is: Healthy
    when: status.phase == 'Ready'
  - is: Degraded
    when: status.phase in ['Invalid', 'Error', 'Conflict']
  - is: Progressing
