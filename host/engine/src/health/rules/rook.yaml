# From Rook's pkg/apis/ceph.rook.io. Rook leaves old conditions True, so only the phase counts.

- groups: [ceph.rook.io]
  kinds: [CephCluster]
  cases:
  - is: Degraded
    when: status.phase == 'Failure' || status.state == 'Error'
    because: status.message
  - is: Degraded
    when: status.ceph.health in ['HEALTH_WARN', 'HEALTH_ERR']
    because: "'Ceph reports ' + status.ceph.health + '; see status.ceph.details'"
  - is: Healthy
    when: >-
      status.ceph.health == 'HEALTH_OK'
        && status.?phase.or(status.?state).value() in ['Ready', 'Created', 'Connected']
  - is: Progressing

- groups: [ceph.rook.io]
  kinds:
  - CephBlockPool
  - CephBlockPoolRadosNamespace
  - CephBucketTopic
  - CephClient
  - CephFilesystem
  - CephFilesystemMirror
  - CephFilesystemSubVolumeGroup
  - CephNFS
  - CephObjectRealm
  - CephObjectStore
  - CephObjectStoreUser
  - CephObjectZone
  - CephObjectZoneGroup
  - CephRBDMirror
  cases: &by-phase
  - is: Healthy
    when: status.phase in ['Ready', 'Connected', 'Bound']
  - is: Degraded
    when: status.phase in ['Failure', 'Failed', 'ReconcileFailed']
  - is: Progressing

- groups: [objectbucket.io]
  kinds: [ObjectBucketClaim]
  cases: *by-phase
