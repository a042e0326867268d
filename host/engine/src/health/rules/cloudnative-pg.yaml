# From CloudNativePG's api/v1.

- groups: [postgresql.cnpg.io]
  kinds: [Cluster]
  cases:
  - is: Suspended
    when: conditions['cnpg.io/hibernation'].status == 'True'
    because: "'it is hibernated'"
  - is: Suspended
    when: metadata.annotations['cnpg.io/reconciliationLoop'] == 'disabled'
  - is: Degraded
    when: >-
      status.phase.startsWith('Cluster cannot ') || status.phase in [
        'Failing over',
        'Invalid cluster definition',
        'Unable to create required cluster objects',
        'Cluster has incomplete or invalid image catalog',
        'Cluster is unrecoverable and needs manual intervention'
      ]
    because: &phase "status.phase + (has(status.phaseReason) ? ': ' + status.phaseReason : '')"
  - is: Degraded
    when: conditions.ContinuousArchiving.status == 'False'
    because: conditions.ContinuousArchiving.text
  - is: Healthy
    when: status.phase == 'Cluster in healthy state' && conditions.?Ready.status.orValue('True') == 'True'
  - is: Progressing
    because: *phase

- groups: [postgresql.cnpg.io]
  kinds: [Backup]
  cases:
  - is: Healthy
    when: status.phase == 'completed'
    because: "'it has completed'"
  - is: Degraded
    when: status.phase in ['failed', 'walArchivingFailing', 'invalid backup definition']
  - is: Progressing

- groups: [postgresql.cnpg.io]
  kinds: [Database, Publication, Subscription]
  cases:
  - is: Healthy
    when: status.applied
  - is: Degraded
    when: "!status.applied"
    because: status.message
  - is: Progressing
