{{- with .Values.trustedRoot }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: davit-trusted-root
  namespace: "{{ $.Release.Namespace }}"
  labels: {app.kubernetes.io/name: davit}
data:
  trusted_root.json: {{ toJson . }}
{{- end }}
