scenario: Unmanaged is one write and hands off; Removed uninstalls and keeps the Addon
steps:
  - install:
      values:
        operands: {app: $(version)}
        objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {version: $(version)}}]
  - expect: {phase: Running}

  - change: {managementState: Unmanaged}
  - delete: ConfigMap/app
  - wait: 1h
  - expect:
      writes: 1
      absent: [ConfigMap/app]
      conditions: {Available: Unknown, Progressing: Unknown, Degraded: Unknown, Upgradeable: {status: Unknown, reason: Unmanaged}}
      status: {versions: [{name: app, version: v1}], relatedObjects: [{name: app}]}

  - change: {managementState: Managed}
  - expect: {conditions: {Ready: true, Available: true}, installed: [ConfigMap/app]}

  - change: {managementState: Removed}
  - expect: {phase: Removed, installed: []}
  - wait: 1h
  - expect: {writes: 0}

  - change: {managementState: Managed}
  - expect: {phase: Running, installed: [ConfigMap/app]}
