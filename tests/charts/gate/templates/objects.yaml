apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      tolerations:
      - {key: own, operator: Exists}
      initContainers:
      - {name: prepare, image: busybox}
      containers:
      - {name: gate, image: "registry.k8s.io/gate:1"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-certificate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: certificate, image: "registry.k8s.io/certificates:1"}
