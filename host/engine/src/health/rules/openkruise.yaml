# From OpenKruise's kruise-api, rollouts and kruise-game. As with Kubernetes' own workloads, pods that a partition
# or OnDelete holds back need no update, and a pause does not finish a rollout.

- groups: [apps.kruise.io, game.kruise.io]
  kinds: [CloneSet, StatefulSet, UnitedDeployment, GameServerSet]
  cases:
  - &unobserved
    is: Progressing
    when: "!has(status.observedGeneration)"
  - is: Degraded
    when: status.conditions.exists(c, c.status == 'True' && (c.type.startsWith('Failed') || c.type == 'SubsetFailure'))
  - is: Degraded
    when: conditions.Progressing.reason == 'ProgressDeadlineExceeded'
    because: conditions.Progressing.text
  - is: Progressing
    when: >-
      status.?availableReplicas.or(status.?readyReplicas).or(status.?updatedAvailableReplicas)
        .or(status.?updatedReadyReplicas).orValue(0) < spec.?replicas.orValue(1)
    because: "'not all of its ' + string(spec.?replicas.orValue(1)) + ' pods are available'"
  - is: Progressing
    when: status.replicas > spec.replicas
    because: "'old or surplus pods remain'"
  - is: Healthy
    when: spec.updateStrategy.type in ['OnDelete', 'Manual']
  # A partition may be a percentage, which only a CloneSet's status turns into a count.
  - is: Progressing
    when: >-
      [spec.?updateStrategy.partition.or(spec.?updateStrategy.rollingUpdate.partition).orValue(0)].exists(partition,
        status.?updatedReplicas.or(status.?updatedReadyReplicas).or(status.?updatedAvailableReplicas).orValue(0)
          < (type(partition) == int
              ? spec.?replicas.orValue(1) - partition
              : status.?expectedUpdatedReplicas.orValue(0)))
    because: "'not all of its pods are updated'"
  - is: Healthy

- groups: [apps.kruise.io]
  kinds: [DaemonSet]
  cases:
  - *unobserved
  - is: Progressing
    when: status.?numberAvailable.orValue(0) < status.desiredNumberScheduled
    because: >-
      string(status.?numberAvailable.orValue(0)) + ' of ' + string(status.desiredNumberScheduled)
        + ' pods are available'
  - is: Healthy
    when: >-
      spec.updateStrategy.type == 'OnDelete' || has(spec.updateStrategy.rollingUpdate.selector)
        || type(spec.updateStrategy.rollingUpdate.partition) == string
  - is: Progressing
    when: >-
      status.?updatedNumberScheduled.orValue(0)
        < status.desiredNumberScheduled - spec.?updateStrategy.rollingUpdate.partition.orValue(0)
    because: "'not all of its pods are updated'"
  - is: Healthy

# Its pods belong to others, and most changes reach them only when they are replaced.
- groups: [apps.kruise.io]
  kinds: [SidecarSet]
  cases: [*unobserved]

- groups: [apps.kruise.io]
  kinds: [BroadcastJob, ImagePullJob]
  cases:
  - is: Degraded
    when: status.?phase.orValue('') == 'failed' || status.failed > 0 && status.active == 0
    because: "'it has failed on ' + string(status.failed) + ' of ' + string(status.desired) + ' nodes'"
  - &paused
    is: Suspended
    when: spec.paused
  # With the completion policy Never, it stays running for nodes that join later.
  - is: Healthy
    when: status.?phase.orValue('') == 'completed' || status.succeeded >= status.desired
    because: "'it has completed'"
  - is: Progressing
    because: "'it has completed on ' + string(status.succeeded) + ' of ' + string(status.desired) + ' nodes'"

# As with a CronJob, a run does not count against the addon.
- groups: [apps.kruise.io]
  kinds: [AdvancedCronJob]
  cases:
  - *paused
  - is: Progressing
    when: "!has(status.type)"

- groups: [rollouts.kruise.io]
  kinds: [Rollout]
  cases:
  - is: Suspended
    when: status.phase == 'Disabled'
  - is: Degraded
    when: conditions.Succeeded.status == 'False'
    because: conditions.Succeeded.text
  - is: Healthy
    when: status.phase == 'Healthy'
  - is: Progressing

- groups: [game.kruise.io]
  kinds: [GameServer]
  cases:
  - is: Degraded
    when: status.currentState in ['Crash', 'NotReady']
    because: &state "'its state is ' + status.currentState"
  - is: Progressing
    when: status.?currentState.orValue('') != 'Ready'
    because: *state
  - is: Degraded
    when: >-
      status.conditions.exists(c, c.status == 'False') || status.podStatus.conditions.exists(c, c.status == 'False')
    because: "'a condition of its pod, node or volume is False'"
