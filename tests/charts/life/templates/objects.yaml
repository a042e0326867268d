apiVersion: v1
kind: ServiceAccount
metadata: {name: twin}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: facts-{{ .Chart.Version }}}
data:
  emptyListHasItems: {{ hasKey (lookup "v1" "LimitRange" .Release.Namespace "") "items" | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: login
data:
  password: {{ randAlphaNum 24 | b64enc }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector:
    matchLabels: {app: life}
  template:
    metadata:
      labels: {app: life}
      annotations:
        rollme: {{ randAlphaNum 5 | quote }}
    spec:
      serviceAccountName: twin
      containers: [{name: main, image: example.com/app}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: random-{{ randAlphaNum 5 | lower }}
{{ include "job" "example.com/migrate" }}
