# From External Secrets Operator's apis/externalsecrets.

- groups: [external-secrets.io]
  kinds: [ExternalSecret, PushSecret, SecretStore, ClusterSecretStore]
  cases:
  - is: Degraded
    when: conditions.Ready.status == 'False'
  requires: [Ready]

- groups: [external-secrets.io]
  kinds: [ClusterExternalSecret, ClusterPushSecret]
  cases:
  - is: Degraded
    when: size(status.failedNamespaces) > 0
    because: "'namespace ' + status.failedNamespaces[0].namespace + ': ' + status.failedNamespaces[0].reason"
  # Early releases add a condition Ready, PartiallyReady or NotReady at each change, and remove none.
  - is: Healthy
    when: "[status.conditions[size(status.conditions) - 1]].all(last, last.type == 'Ready' && last.status == 'True')"
  - is: Degraded
    when: size(status.conditions) > 0
  - is: Progressing
