# From Prometheus Operator's pkg/apis/monitoring. Monitors and rules have a status only behind a feature gate, and
# the conventions judge that.

- groups: [monitoring.coreos.com]
  kinds: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]
  cases:
  - is: Suspended
    when: spec.paused
  - is: Degraded
    when: conditions.Reconciled.status == 'False'
    because: conditions.Reconciled.text
  # While only some pods are ready, as in every rollout, the status of Available is Degraded and not False.
  - is: Degraded
    when: conditions.Available.status == 'False'
    because: conditions.Available.text
  - is: Progressing
    when: conditions.Available.status == 'True' && status.updatedReplicas < status.replicas
    because: "string(status.updatedReplicas) + ' of ' + string(status.replicas) + ' pods are updated'"
  requires: [Available]
