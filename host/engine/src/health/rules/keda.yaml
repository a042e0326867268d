# From KEDA's apis/keda. `Active=False` only means that there is no load.

- groups: [keda.sh]
  kinds: [ScaledObject, ScaledJob]
  cases:
  - is: Suspended
    when: conditions.Paused.status == 'True'
  - is: Degraded
    when: conditions.Ready.status == 'False'
    because: conditions.Ready.text
  - is: Degraded
    when: conditions.Fallback.status == 'True'
    because: conditions.Fallback.text
  requires: [Ready]
