# yaml-language-server: $schema=../../../docs/scenario.schema.json
scenario: Someone else's object of the same name is a conflict, and survives the Addon
given:
  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: tapp-controller, labels: {owner: someone-else}}
steps:
  - install: {values: {registration: self}}
  - expect:
      conditions:
        Stalled: {reason: Conflict, message: ServiceAccount kube-system/tapp-controller}

  - uninstall
  - expect:
      phase: Gone
      objects:
        ServiceAccount/tapp-controller:
          metadata.labels: {owner: someone-else, davit.dev/managed: null}
