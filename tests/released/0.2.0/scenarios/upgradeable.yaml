scenario: Upgradeable=False holds a new version until it is forced or clears
steps:
  - install:
      values:
        objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {version: $(version)}}]
        conditions: [{component: Store, type: Upgradeable, status: false, reason: Migrating, message: a migration runs}]
  - expect: {phase: Running, conditions: {Ready: true, Upgradeable: {status: false, reason: Store_Migrating}}}

  - change: {version: v2}
  - wait: 1h
  - expect:
      phase: Running
      conditions: {Ready: false, Stalled: {reason: NotUpgradeable, message: a migration runs}}
      objects: {ConfigMap/app: {data.version: v1}}

  - annotate: {davit.dev/force: v2}
  - expect: {version: v2, conditions: {Ready: true}}

  - change: {version: v3}
  - expect: {version: v2, conditions: {Stalled: {reason: NotUpgradeable}}}
  - change: {version: v2, values: {conditions: []}}
  - change: {version: v3}
  - expect: {version: v3, conditions: {Ready: true, Upgradeable: true}}
