# Some of these give a valid object, to show that a rule goes no further than the server's.
ConfigMap/settings:
  - metadata: {labels: {"a b": c}}
  - metadata: {labels: {a/b/c: d}}
  - metadata: {labels: {Example.com/a: b}}
  - metadata: {labels: {a: "", B_1.x: C_2.y}}
  - metadata: {labels: {a: 1.0.0+build}}
  - metadata: {labels: {a: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}}
  - metadata: {labels: {a: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}}
  - metadata: {annotations: {"a:b": c}}
  - metadata: {name: web-}
  - data: {conf/a: b}
  - data: {..a: b}
  - data: {.a_B-c: b}
  - data: {c: twice}
  - binaryData: {c: ZA}
  - binaryData: {c: "ZGRk\nZB=="}
Secret/tls:
  - type: kubernetes.io/basic-auth
  - {type: kubernetes.io/basic-auth, stringData: {username: a}}
  - type: kubernetes.io/dockerconfigjson
  - type: kubernetes.io/ssh-auth
  - type: kubernetes.io/service-account-token
Deployment/web:
  - spec: {strategy: {type: Recreate}}
  - spec: {strategy: {type: Recreate, rollingUpdate: null}}
  - spec: {strategy: {rollingUpdate: {maxSurge: 0%}}}
  - spec: {strategy: {rollingUpdate: {maxSurge: "1"}}}
  - spec: {strategy: {rollingUpdate: {maxSurge: 200%}}}
  - spec: {strategy: {rollingUpdate: {maxUnavailable: 101%}}}
  - spec: {replicas: 3000000000}
  - spec: {selector: {matchLabels: null, matchExpressions: null}}
  - spec: {selector: {matchExpressions: [{key: tier, operator: NotIn, values: [front]}]}}
  - spec: {selector: {matchExpressions: [{key: other, operator: DoesNotExist}]}}
  - spec: {selector: {matchExpressions: [{key: tier, operator: Exists, values: [front]}]}}
  - spec: {template: {metadata: {labels: {app: other}}}}
  - spec: {template: {spec: {restartPolicy: Never}}}
  - spec: {template: {spec: {activeDeadlineSeconds: 5}}}
  - spec: {template: {spec: {imagePullSecrets: [{name: a}, {name: a}]}}}
  - spec: {template: {spec: {initContainers: [{name: main, image: i}]}}}
  - spec: {template: {spec: {volumes: [{name: a}, {name: a}]}}}
  - spec: {template: {spec: {volumes: [{name: a, emptyDir: {}, secret: {secretName: a}}]}}}
  - spec: {template: {spec: {volumes: [{name: a, secret: {secretName: a, defaultMode: 644}}]}}}
  - spec: {template: {spec: {tolerations: [{key: a, operator: Exists, value: b}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, imagePullPolicy: always}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, imagePullPolicy: ""}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, resources: {limits: {memory: 512MB}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, resources: {limits: {memory: 1K}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, resources: {limits: {memory: ""}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, resources: {limits: {memory: "1e9", cpu: ".5"}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, resources: {limits: {gpu: 1}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, resources: {limits: {example.com/gpu: 1}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, resources: {limits: {cpu: 0.3}, requests: {cpu: 300m}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, resources: {limits: {memory: 1G}, requests: {memory: 1Gi}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, ports: [{containerPort: 1}, {containerPort: 1}]}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, ports: [{containerPort: 1}, {containerPort: 1, protocol: UDP}]}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, ports: [{containerPort: 1, name: sixteen-letters-x}]}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, ports: [{containerPort: 1, name: a}, {containerPort: 2, name: a}]}]}}}
  - spec: {template: {spec: {hostNetwork: true, containers: [{name: a, image: i, ports: [{containerPort: 1, hostPort: 2}]}]}}}
  - spec: {template: {spec: {hostNetwork: true, containers: [{name: a, image: i, ports: [{containerPort: 1}]}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, livenessProbe: {tcpSocket: {port: "80"}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, livenessProbe: {tcpSocket: {port: 1}, grpc: {port: 1}}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, env: [{name: a=b}]}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, env: [{name: A, value: "", valueFrom: {fieldRef: {fieldPath: "metadata.labels['a']"}}}]}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, securityContext: {privileged: true, allowPrivilegeEscalation: false}}]}}}
  - spec: {template: {spec: {containers: [{name: a, image: i, securityContext: {seccompProfile: {type: Localhost}}}]}}}
  - spec: {template: {spec: {volumes: [{name: v}], containers: [{name: a, image: i, volumeMounts: [{name: v, mountPath: /a}, {name: v, mountPath: /a}]}]}}}
  - spec: {template: {spec: {volumes: [{name: v}], containers: [{name: a, image: i, volumeMounts: [{name: v, mountPath: /a, subPath: /b}]}]}}}
  - spec: {template: {spec: {volumes: [{name: v}], containers: [{name: a, image: i, volumeMounts: [{name: v, mountPath: /a, mountPropagation: Bidirectional}]}]}}}
  - spec: {template: {spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}}}}
  - spec: {template: {spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: ""}]}}}}}
  - spec: {template: {spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt, values: ["1"]}]}]}}}}}}
  - spec: {template: {spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Lt, values: ["1", "2"]}]}]}}}}}}
  - spec: {template: {spec: {volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}}
  - spec: {template: {spec: {volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {resources: {requests: {storage: 1Gi}}}}}}]}}}
  - spec: {template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], containers: [{name: a, image: i, volumeMounts: [{name: v, mountPath: /a, subPathExpr: $(A)}]}]}}}
  - spec: {template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], containers: [{name: a, image: i, volumeMounts: [{name: v, mountPath: /a, subPathExpr: /a}]}]}}}
  - spec: {template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], containers: [{name: a, image: i, volumeMounts: [{name: v, mountPath: /a, subPathExpr: a, subPath: b}]}]}}}
  - spec: {template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], containers: [{name: a, image: i, volumeDevices: [{name: v, devicePath: /dev/a}]}]}}}
  - spec: {template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], containers: [{name: a, image: i, volumeDevices: [{name: w, devicePath: /dev/a}]}]}}}
  - spec: {template: {spec: {securityContext: {appArmorProfile: {type: RuntimeDefault}}}}}
  - spec: {template: {spec: {securityContext: {appArmorProfile: {type: Localhost}}}}}
  - spec: {template: {spec: {securityContext: {appArmorProfile: {type: Unconfined, localhostProfile: a}}}}}
DaemonSet/placed:
  - spec: {updateStrategy: {rollingUpdate: {maxSurge: 1}}}
  - spec: {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}
  - spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 0}}}
  - spec: {updateStrategy: {type: OnDelete}}
StatefulSet/db:
  - spec: {updateStrategy: {type: OnDelete}}
Job/volumes:
  - metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  - spec: {template: {spec: {restartPolicy: Always}}}
CronJob/nightly:
  - metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  - spec: {schedule: "@daily"}
  - spec: {schedule: "@every 1h"}
  - spec: {schedule: "0 24 * * *"}
  - spec: {schedule: "0 0 * * 7"}
  - spec: {schedule: "0 0 0 * * *"}
Service/plain:
  - spec: {clusterIP: None, ports: null}
  - spec: {clusterIP: None, type: NodePort}
  - spec: {clusterIP: none}
  - spec: {type: ExternalName}
  - spec: {type: ExternalName, externalName: example.com., ports: null}
  - spec: {externalTrafficPolicy: Local}
  - spec: {externalTrafficPolicy: Local, externalIPs: [192.0.2.1]}
  - spec: {ports: [{port: 80, nodePort: 30080}]}
  - spec: {ports: [{port: 80, nodePort: 0, targetPort: 0}]}
  - spec: {ports: [{port: 80, targetPort: "8080"}]}
  - spec: {ports: [{name: a, port: 80}, {name: b, port: 80}]}
  - spec: {ports: [{name: a, port: 80}, {name: a, port: 81}]}
Ingress/web:
  - spec: {rules: [{host: 192.0.2.1}]}
  - spec: {rules: null, defaultBackend: {service: {name: web, port: {name: http}}}}
  - spec: {defaultBackend: {service: {name: web, port: {name: http, number: 80}}}}
ClusterRole/web:reader:
  - {kind: Role, metadata: {namespace: default}}
  - aggregationRule: {}
ClusterRoleBinding/web:
  - roleRef: {kind: Role}
  - {kind: RoleBinding, metadata: {namespace: default}, roleRef: {kind: Role}, subjects: [{kind: ServiceAccount, name: a}]}
  - subjects: [{kind: ServiceAccount, apiGroup: rbac.authorization.k8s.io, name: a, namespace: a}]
HorizontalPodAutoscaler/web:
  - spec: {minReplicas: 0}
  - spec: {metrics: [{type: Pods, resource: {name: cpu, target: {type: Utilization, averageUtilization: 1}}}]}
PodDisruptionBudget/web:
  - spec: {maxUnavailable: 1}
PriorityClass/high:
  - value: 2000000000
  - metadata: {name: system-mine}
MutatingWebhookConfiguration/web:
  - webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://localhost/a"}}]
  - webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "http://localhost/a"}}]
