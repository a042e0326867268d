scenario: A short fault never shows as Degraded, and a long one does with nothing but time to wake the host
steps:
  - install:
      values:
        objects:
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: web}
            spec:
              selector: {matchLabels: {app: web}}
              template:
                metadata: {labels: {app: web}}
                spec: {containers: [{name: web, image: "web:$(version)"}]}
  - expect: {phase: Running, conditions: {Ready: true, Degraded: false, Available: true}}

  - pods: crashing
  - wait: 1m59s
  - expect: {phase: Running, conditions: {Ready: false, Degraded: false}}
  - pods: ready
  - wait: 1h
  - expect: {phase: Running, conditions: {Ready: true, Degraded: false}}

  - pods: crashing
  - wait: 1m59s
  - expect: {phase: Running, conditions: {Degraded: false}}
  - wait: 2s
  - expect:
      phase: Failed
      reason: Deployment davit-system/web
      conditions: {Degraded: true, Stalled: {reason: Unhealthy}}
      events: [Failed, OperatorStatusChanged]

  - pods: ready
  - expect: {phase: Running, conditions: {Ready: true, Degraded: false}}
