{{- $always := `helm.sh/hook: "pre-install,pre-upgrade,pre-rollback"` }}
{{- if .Release.IsInstall }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hook-account
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-10"}
{{- end }}
{{- range $name, $annotation := dict
  "hook-in-place" "helm.sh/hook-delete-policy: hook-failed"
  "hook-spent" "helm.sh/hook-delete-policy: hook-succeeded"
  "hook-kept" "helm.sh/resource-policy: keep"
  "hook-with-low-weight" `helm.sh/hook-weight: "-1"` }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  annotations: { {{ $always }}, {{ $annotation }} }
data: {version: {{ $.Chart.Version }}}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: hook-immutable
  annotations: { {{ $always }} }
immutable: true
stringData: {version: {{ .Chart.Version }}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hook-claim
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
# By its name, it runs before ConfigMaps of the same weight.
apiVersion: batch/v1
kind: Job
metadata:
  name: hook-backup-{{ .Release.Revision }}
  annotations: {helm.sh/hook: pre-upgrade}
{{ include "job" "example.com/backup" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hook-check
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "10"
    helm.sh/hook-delete-policy: before-hook-creation,hook-failed
{{ include "job" .Values.checkImage }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hook-farewell
  annotations: {helm.sh/hook: post-delete, helm.sh/hook-delete-policy: hook-succeeded}
{{ include "job" "example.com/farewell" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: twin
  annotations: {helm.sh/hook: "pre-install,pre-rollback", helm.sh/hook-delete-policy: hook-succeeded}
