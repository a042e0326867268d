# yaml-language-server: $schema=../../../docs/scenario.schema.json
scenario: A crashing pod fails the Addon after two minutes, and its recovery heals it
steps:
  - install: {values: {registration: self}}
  - pods: crashing
  - expect:
      phase: Running
      conditions: {Ready: false, Available: false, Degraded: false}

  - wait: 2m
  - expect:
      phase: Failed
      conditions: {Degraded: true}
      reason: CrashLoopBackOff

  - pods: ready
  - expect: {phase: Running, conditions: {Ready: true, Degraded: false}}
