scenario: The context, hooks, health and steps all cross the sandbox
given:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {peer: "yes"}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {peer: "no"}}}
steps:
  - install: {version: v1}
  - expect:
      phase: Running
      status:
        relatedObjects: {$contains: {name: a}}
      objects:
        ConfigMap/hook: {}
        ConfigMap/second: {data.read: from YAML}
        ConfigMap/state: {metadata.uid: {$remember: first}}
        ConfigMap/facts:
          data: {addon: davit-system/probe v1, revision: Install 1, cluster: '"" {} v1.34.3', peers: a}

  - change: {version: v2}
  - expect:
      version: v2
      absent: [ConfigMap/scratch]
      objects:
        ConfigMap/facts: {data.revision: Upgrade 2}
        ConfigMap/state: {metadata.uid: {$differs: first}}

  - change: {values: {frozen: true}}
  - expect: {conditions: {Upgradeable: true}}
  - wait: 61s
  - expect: {conditions: {Upgradeable: {status: false, message: as asked}}}

  - change: {values: {frozen: false}}
  - change: {version: sick}
  - wait: 10m
  - expect:
      phase: Failed
      reason: feeling sick
      objects:
        ConfigMap/facts: {data.addon: davit-system/probe sick}
