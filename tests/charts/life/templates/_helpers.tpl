{{- define "job" -}}
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: hook-account
      restartPolicy: Never
      containers: [{name: main, image: {{ . }}}]
{{- end }}
