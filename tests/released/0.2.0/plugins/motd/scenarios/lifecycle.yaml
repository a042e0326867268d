scenario: Templates, health rules and upgrade steps
steps:
  - install: {values: {text: "a: b"}}
  - expect:
      phase: Running
      objects:
        ConfigMap/motd:
          metadata.labels.version: v1.0.0
          data: {motd: "a: b", port: "80", encoded: YTogYg==, apps: "true"}
  - change: {values: {port: http}}
  - expect: {conditions: {Stalled: true}}
  - change: {version: v2.0.0, values: {port: 80}}
  - expect:
      version: v2.0.0
      objects:
        ConfigMap/static: {data.motd: "{{ v2 }}"}
      absent: [ConfigMap/motd, Secret/token]
