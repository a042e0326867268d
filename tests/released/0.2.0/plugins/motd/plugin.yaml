name: motd
engine: manifests
summary: Uses every key of a bundle
pluginVersion: 1.0.0
defaultVersion: v1.0.0
defaultNamespace: motd
values: {text: Ahoy, port: 80}
valuesSchema:
  type: object
  properties: {text: {type: string}, port: {type: integer}}
generated: [token]
permissions:
  write:
  - {kinds: [ConfigMap, Secret, Job.batch], namespaces: [$target]}
examples:
- {name: greeting, values: {text: Hello}}
health:
- kind: ConfigMap
  healthy: object.data is defined
  degraded: object.data.motd == "Mayday"
  suspended: object.data.motd == "Anchored"
  message: object.data.motd
upgrade:
- from: [v1.0.0]
  to: [v2.0.0]
  mergePatch:
    target: {apiVersion: v1, kind: ConfigMap, name: static}
    patch: {metadata: {labels: {upgraded: "yes"}}}
  irreversible: true
- from: [v1.0.0, $adoption]
  runJob:
    retries: 2
    job:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: migrate}
      spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "example.com/migrate:1"}]}}}
- when: after
  waitUntilHealthy: {apiVersion: v1, kind: ConfigMap, name: static}
upgradeOnAdoption: true
