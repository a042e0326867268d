# yaml-language-server: $schema=../../../docs/scenario.schema.json
scenario: An upgrade whose pod never starts is rolled back, and stays so until it is retried
steps:
  - install: {version: v1.1.1, values: {registration: self}}
  - pods: {are: stuck, image: ":v1.2.1"}
  - change: {version: v1.2.1}
  # The old pod is still up, which must not pass for success.
  - expect:
      phase: Checking
      version: v1.1.1
      conditions: {Ready: false, Available: true}

  - wait: 5m
  - expect:
      phase: Running
      version: v1.1.1
      conditions:
        Ready: false
        Stalled: {status: true, reason: RolledBack}
      events: [RolledBack]
      objects:
        Deployment/tapp-controller:
          spec.template.spec.containers[0].image: {$contains: ":v1.1.1"}

  - wait: 1h
  - expect: {writes: 0}

  - pods: ready
  - annotate: {davit.dev/retry: "1"}
  - expect: {version: v1.2.1, conditions: {Ready: true}}
