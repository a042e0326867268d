scenario: Available holds through a rolling upgrade, and operand versions follow it
steps:
  - install:
      values:
        operands: {web: $(version)}
        objects:
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: web}
            spec:
              selector: {matchLabels: {app: web}}
              template:
                metadata: {labels: {app: web}}
                spec: {containers: [{name: web, image: "web:$(version)"}]}
  - expect:
      phase: Running
      status: {"conditions[type=Available]": {status: "True", lastTransitionTime: {$remember: available}}}

  - wait: 1h
  - pods: stuck
  - change: {version: v2}
  - wait: 4m
  - expect: {phase: Checking, version: v1, conditions: {Available: true, Progressing: true}}

  - pods: ready
  - expect:
      phase: Running
      version: v2
      conditions: {Progressing: false}
      status:
        "conditions[type=Available]": {status: "True", lastTransitionTime: {$same: available}}
        versions: [{name: web, version: v2}]
      events: [Upgraded]
