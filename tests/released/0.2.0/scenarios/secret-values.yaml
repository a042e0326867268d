scenario: Values from a Secret are followed, and never reach the status
given:
  - apiVersion: v1
    kind: Secret
    metadata: {name: values}
    stringData: {values.yaml: "refuseRender: correct horse battery"}
steps:
  - install:
      valuesFrom: [{kind: Secret, name: values}]
      values:
        objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {version: $(version)}}]
  - expect:
      phase: Pending
      status: {reason: "PluginRefused: scripted: render failed: *** (Scripted)"}

  - edit: {Secret/values: {stringData: {values.yaml: "{}"}}}
  - expect: {phase: Running}
