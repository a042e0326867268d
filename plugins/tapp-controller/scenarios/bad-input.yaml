# yaml-language-server: $schema=../../../docs/scenario.schema.json
scenario: Bad input stalls the Addon and leaves what runs alone
steps:
  - install: {version: v9.9.9}
  - expect:
      phase: Pending
      conditions:
        Stalled: {reason: UnknownVersion, message: v1.2.1}
      installed: []

  - change: {version: v1.2.1, values: {rbac: root}}
  - expect:
      phase: Pending
      conditions:
        Stalled: {reason: InvalidValues, message: rbac}
      installed: []

  - change: {values: null}
  - change: {values: {rbac: root}}
  - expect:
      phase: Running
      conditions:
        Stalled: {reason: InvalidValues, message: minimal}

  # The webhook's certificate is valid only in kube-system.
  - change: {targetNamespace: tapp, values: {rbac: null, registration: self}}
  - expect:
      conditions:
        Stalled: {reason: InvalidValues, message: valid only in kube-system}
  - snapshot: defaults
