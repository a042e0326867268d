# yaml-language-server: $schema=../../../docs/scenario.schema.json
scenario: Edited and deleted objects are repaired at once, even without the plugin
steps:
  - install: {values: {registration: self}}
  - edit:
      Deployment/tapp-controller:
        spec.replicas: 0
        spec.template.spec.containers[0].image: example.com/other:latest
        metadata.labels.team: platform
  - expect:
      events: [Repaired]
      objects:
        Deployment/tapp-controller:
          spec.replicas: 1
          spec.template.spec.containers[0].image: tkestack/tapp-controller:v1.2.1
          # Davit did not render this label, so it is not Davit's to remove.
          metadata.labels.team: platform

  - plugin: missing
  - delete: Service/tapp-controller
  - expect:
      phase: Running
      conditions: {PluginLoaded: false}
      objects:
        Service/tapp-controller: {spec.ports: [{port: 443, targetPort: 8443}]}
