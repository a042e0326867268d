# What every case starts from.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels: {app: web, tier: front}
  annotations: {team: a, example.com/note: x}
  finalizers: [example.com/a, example.com/b]
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec:
      initContainers:
      - {name: init, image: "busybox"}
      containers:
      - name: web
        image: nginx:1.27
        args: [--a, --b]
        env: [{name: A, value: a}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
        ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP}]
        volumeMounts: [{name: data, mountPath: /a}, {name: data, mountPath: /b}]
      - {name: proxy, image: "localhost:5000/team/proxy:v1@sha256:0123", ports: [{containerPort: 80}, {containerPort: 81}]}
      volumes: [{name: data, emptyDir: {}}, {name: model, image: {reference: "nginx:1"}}]
      tolerations: [{key: a, operator: Exists}]
      topologySpreadConstraints:
      - {topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: 1}
      - {topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, maxSkew: 1}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: web-backup, namespace: other, labels: {app: backup, tier: back}}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          containers: [{name: backup, image: "nginx@sha256:4567"}, {name: upload, image: "docker.io/library/nginx:1"}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop, labels: {app: web}}
spec:
  ports: [{name: http, port: 80, protocol: TCP}, {name: https, port: 443, protocol: TCP}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- {name: a.example.com, failurePolicy: Fail, rules: [{resources: [pods]}]}
- {name: b.example.com, failurePolicy: Fail}
---
apiVersion: example.com/v1beta1
kind: Widget
metadata: {name: web, namespace: shop, finalizers: [example.com/a]}
spec:
  image: nginx:1
  size: {small: 1, large: 2}
  workers:
  - template: {spec: {containers: [{name: a, image: "nginx-extra:1"}], initContainers: [{name: i, image: nginx}]}}
  template: {spec: {containers: [{name: a, image: "nginx:1"}, {name: b, image: "my/nginx:1"}]}}
  embedded: {apiVersion: v1, kind: Pod, spec: {containers: [{name: a}, {name: b}]}}
