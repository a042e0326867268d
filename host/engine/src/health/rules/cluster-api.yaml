# From Cluster API's api/core, api/controlplane and api/addons, at v1beta1 and v1beta2. The conventions cover the
# providers' kinds, which report `Ready` with a severity, `status.ready` and `status.failureMessage`.

- groups: [cluster.x-k8s.io]
  kinds: [Cluster, Machine, MachinePool]
  cases:
  - &paused
    is: Suspended
    when: >-
      spec.?paused.orValue(false) || 'cluster.x-k8s.io/paused' in metadata.annotations
        || conditions.Paused.status == 'True'
  - &failure-message
    is: Degraded
    when: status.failureMessage != ''
    because: status.failureMessage
  - &failed
    is: Degraded
    when: >-
      status.?phase.orValue('') == 'Failed'
        || status.conditions.exists(c, c.status == 'False' && c.?severity.orValue('') == 'Error')
  - &rolling-out
    is: Progressing
    when: conditions.RollingOut.status == 'True'
    because: conditions.RollingOut.text
  # Provisioned is a Cluster's last phase, but a Machine then still has no Node. A MachinePool is Scaling while an
  # autoscaler outside Cluster API resizes it.
  - is: Progressing
    when: "!(status.?phase.orValue('') in (kind == 'Cluster' ? ['Provisioned'] : ['Running', 'Scaling']))"

- groups: [cluster.x-k8s.io]
  kinds: [MachineDeployment, MachineSet]
  cases: &replicated
  - *paused
  - *failure-message
  - *failed
  - *rolling-out
  - is: Progressing
    when: size(status) == 0 || status.phase != 'Running'
  - is: Progressing
    when: status.?readyReplicas.orValue(0) < spec.replicas
    because: "string(status.?readyReplicas.orValue(0)) + ' of ' + string(spec.replicas) + ' machines are ready'"
  - is: Progressing
    when: kind != 'MachineSet' && status.?upToDateReplicas.or(status.?updatedReplicas).value() < status.replicas
    because: "'old machines remain'"

- groups: [controlplane.cluster.x-k8s.io]
  kinds: [KubeadmControlPlane]
  cases: *replicated

- groups: [cluster.x-k8s.io]
  kinds: [MachineHealthCheck]
  cases:
  - *paused
  - is: Degraded
    when: conditions.RemediationAllowed.status == 'False'
    because: conditions.RemediationAllowed.text
  - is: Degraded
    when: status.?currentHealthy.orValue(0) < status.expectedMachines
    because: >-
      string(status.?currentHealthy.orValue(0)) + ' of ' + string(status.expectedMachines) + ' machines are healthy'

# It has no condition while it selects no cluster.
- groups: [addons.cluster.x-k8s.io]
  kinds: [ClusterResourceSet]
  cases:
  - is: Degraded
    when: conditions.ResourcesApplied.status == 'False'
    because: conditions.ResourcesApplied.text
