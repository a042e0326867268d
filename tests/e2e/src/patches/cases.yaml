# Each case changes objects.yaml. A `merge` is a strategic merge patch, to which the test adds the dummy kind and
# name that kustomize demands. `operations` are a JSON patch.
same:
# Targets.
- {target: {}, merge: &mark {metadata: {labels: {marked: marked}}}}
- {target: {name: web}, merge: *mark}
- {target: {name: "web.*"}, merge: *mark}
- {target: {name: "guard|web-backup"}, merge: *mark}
- {target: {kind: "Deployment|CronJob"}, merge: *mark}
- {target: {kind: ".*Job"}, merge: *mark}
- {target: {group: apps}, merge: *mark}
- {target: {group: "example.com", version: v1beta1}, merge: *mark}
- {target: {version: v1}, merge: *mark}
- {target: {namespace: other}, merge: *mark}
- {target: {namespace: ".*"}, merge: *mark}
- {target: {labelSelector: "app=web"}, merge: *mark}
- {target: {labelSelector: "app == web, tier"}, merge: *mark}
- {target: {labelSelector: "app!=web"}, merge: *mark}
- {target: {labelSelector: "tier in (front, back),app notin (web)"}, merge: *mark}
- {target: {labelSelector: "!tier"}, merge: *mark}
- {target: {annotationSelector: "example.com/note=x"}, merge: *mark}
- {target: {kind: Service, labelSelector: app}, merge: *mark}
# Maps.
- {target: &web {kind: Deployment}, merge: {spec: {replicas: 0, paused: true}}}
- {target: *web, merge: {spec: {replicas: null, missing: null, new: {gone: null}}}}
- {target: *web, merge: {spec: {strategy: {type: Recreate}}}}
- {target: *web, merge: {spec: {strategy: {$patch: replace, type: Recreate}}}}
- {target: *web, merge: {spec: {strategy: {$patch: merge, type: Recreate}}}}
- {target: *web, merge: {spec: {strategy: {$patch: delete}, missing: {$patch: delete}}}}
- {target: *web, merge: {metadata: {namespace: ignored, annotations: {new: text}}}}
- {target: {name: web}, merge: {$patch: delete}}
# Lists.
- {target: *web, merge: {metadata: {finalizers: [example.com/c, example.com/b]}}}
- {target: *web, pod: {containers: [{name: proxy, image: other}]}}
- {target: *web, pod: {containers: [{name: new, image: new}, {name: web, args: [--c]}]}}
- {target: *web, pod: {containers: [{name: web, $patch: delete}, {name: missing, $patch: delete}]}}
- {target: *web, pod: {containers: [{$patch: replace}, {name: only}]}}
- {target: *web, pod: {containers: [], initContainers: [{$patch: delete}], volumes: null}}
- {target: *web, pod: {initContainers: [{name: init, $patch: delete}]}}
- {target: *web, pod: {containers: [{name: web, env: [{name: B, value: b, valueFrom: null}, {name: C, value: ""}]}]}}
- {target: *web, pod: {containers: [{name: web, args: null, volumeMounts: [{mountPath: /b, readOnly: true}]}]}}
- {target: *web, pod: {containers: [{name: web, ports: [{containerPort: 53, protocol: TCP, name: dns}]}]}}
- {target: *web, pod: {containers: [{name: web, ports: [{containerPort: 53, protocol: UDP, $patch: delete}]}]}}
- {target: *web, pod: {containers: [{name: proxy, ports: [{containerPort: 81, name: b}, {containerPort: 82}]}]}}
- {target: *web, pod: {tolerations: [{key: b, operator: Exists}], imagePullSecrets: [{name: pull}]}}
- {target: *web, pod: {tolerations: []}}
- {target: *web, pod: {volumes: [{name: data, emptyDir: null, hostPath: {path: /data}}]}}
- {target: *web, pod: {topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, maxSkew: 3}]}}
- {target: {kind: CronJob}, merge: {spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: upload, args: [a]}]}}}}}}}
- {target: {kind: Service}, merge: {spec: {ports: [{port: 443, protocol: TCP, nodePort: 1}, {port: 443, protocol: UDP}]}}}
- {target: {name: guard}, merge: {webhooks: [{name: b.example.com, failurePolicy: Ignore}, {name: a.example.com, rules: []}]}}
# Custom resources.
- {target: &widget {kind: Widget}, pod: {containers: [{name: b, image: other}]}}
- {target: *widget, merge: {metadata: {finalizers: [example.com/b]}, spec: {size: {small: null, huge: 3}}}}
- {target: *widget, merge: {spec: {size: {$patch: replace, huge: 3}}}}
- {target: *widget, merge: {spec: {embedded: {spec: {containers: [{name: b, image: b}]}}}}}
# JSON patches.
- {target: *web, operations: [{op: add, path: /spec/template/spec/tolerations/-, value: {key: b}}]}
- {target: *web, operations: [{op: add, path: /spec/template/spec/containers/0/args/1, value: --c}]}
- {target: *web, operations: [{op: test, path: /spec/replicas, value: 2}, {op: replace, path: /spec/replicas, value: 3}]}
- {target: *web, operations: [{op: remove, path: /metadata/annotations/example.com~1note}]}
- {target: *web, operations: [{op: copy, from: /metadata/labels, path: /spec/template/metadata/labels}]}
- {target: *web, operations: [{op: move, from: /spec/template/spec/containers/1, path: /spec/template/spec/initContainers/0}]}
- {target: {}, operations: [{op: add, path: /metadata/annotations/new, value: text}]}
- {target: {}, operations: [{op: add, path: /metadata/annotations, value: {only: text}}]}
- {target: *widget, operations: [{op: replace, path: /kind, value: Gadget}, {op: replace, path: /metadata/namespace, value: moved}]}
- patches:
  - {target: *widget, patch: '[{"op": "replace", "path": "/metadata/name", "value": "renamed"}]'}
  - {target: {kind: Widget, name: web}, patch: '[{"op": "add", "path": "/spec/byOldName", "value": 1}]'}
  - {target: {name: renamed}, patch: '[{"op": "add", "path": "/spec/byNewName", "value": 1}]'}
# Patches that name their objects.
- patches:
  - patch: |
      ---
      # The first.
      {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, annotations: {team: null}, labels: {tier: null}}}
      ---
      {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {type: NodePort}}
      ---
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: guard, labels: {a: b}}
- patches:
  - patch: "{apiVersion: batch/v1, kind: CronJob, metadata: {name: web-backup, namespace: other}, $patch: delete}"
# Images.
- images: [{name: nginx, newName: "mirror.example.com:5000/nginx"}]
- images: [{name: nginx, newTag: "1.28"}]
- images: [{name: nginx, digest: "sha256:89ab"}]
- images: [{name: nginx, newName: other, newTag: v2, digest: "sha256:89ab"}]
- images: [{name: "nginx:1", newTag: "2"}]
- images: [{name: docker.io/library/nginx, newTag: "2"}]
- images: [{name: "localhost:5000/team/proxy", newName: proxy}]
- images: [{name: "localhost:5000/team/proxy", newTag: v2}]
- images: [{name: ".*/nginx", newTag: "2"}, {name: "nginx.+", digest: "sha256:89ab"}]
- images: [{name: busybox, newName: toybox}, {name: toybox, newTag: "1"}, {name: busybox, newTag: never}]
- {target: *web, pod: {containers: [{name: new, image: "redis:7"}]}, images: [{name: redis, newTag: "8"}]}

refused:
- {target: *web, operations: [{op: test, path: /spec/replicas, value: 3}]}
- {target: *web, operations: [{op: remove, path: /spec/missing}]}
- {target: *web, operations: [{op: add, path: /spec/missing/-, value: 1}]}
- {target: *web, operations: [{op: add, path: /spec/template/spec/containers/3, value: {}}]}
- {target: *web, merge: {spec: {replicas: {a: 1}}}}
- {target: *web, merge: {spec: {$patch: remove}}}
- {target: {name: "*"}, merge: *mark}
- {target: {labelSelector: "app in web"}, merge: *mark}
- patches: [{patch: '[{"op": "remove", "path": "/spec"}]'}]
- patches: [{patch: "{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: web, namespace: shop}}"}]
- patches: [{patch: "{apiVersion: batch/v1, kind: CronJob, metadata: {name: web-backup}}"}]
- patches: [{target: *web, patch: "{kind: A, metadata: {name: a}}\n---\n{kind: B, metadata: {name: b}}"}]
