{{- range $part, $replicas := dict "api" 1 "worker" .Values.workers }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $part }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels: {app: {{ $.Release.Name }}-{{ $part }}}
  template:
    metadata:
      labels: {app: {{ $.Release.Name }}-{{ $part }}}
    spec:
      containers:
      - name: {{ $part }}
        image: registry.example.com/shop-{{ $part }}:{{ $.Values.imageTag }}
{{- end }}
