# yaml-language-server: $schema=../../../docs/scenario.schema.json
scenario: An install that is refused retries, withdraws, and tries afresh later
steps:
  - refuse: {object: Deployment/tapp-controller, times: always, message: exceeded quota}
  - install: {values: {registration: self}}
  - expect: {phase: Reinitializing, reason: exceeded quota}

  - wait: 5m
  - expect:
      phase: Failed
      reason: exceeded quota
      absent: [ServiceAccount/tapp-controller, ClusterRoleBinding/tapp-controller]

  - refuse: {object: Deployment/tapp-controller, times: 0}
  - wait: 15m
  - expect: {phase: Running, conditions: {Ready: true}}
