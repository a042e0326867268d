---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit
  namespace: "{{ .Release.Namespace }}"
  labels: {app.kubernetes.io/name: davit}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit
  labels: {app.kubernetes.io/name: davit}
rules:
  - apiGroups: [davit.dev]
    resources: [addonsets, workloadrollouts]
    verbs: [get, list, watch, patch]
  - apiGroups: [davit.dev]
    resources: [targetclusters]
    verbs: [get, list, watch]
  - apiGroups: [davit.dev]
    resources: [addonplugins, addons]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [davit.dev]
    resources: [addons/status, addonplugins/status, addonsets/status, targetclusters/status, workloadrollouts/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit
  labels: {app.kubernetes.io/name: davit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-inputs
  labels: {app.kubernetes.io/name: davit}
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit-inputs
  namespace: "{{ .Release.Namespace }}"
  labels: {app.kubernetes.io/name: davit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-inputs}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-rollouts
  labels: {app.kubernetes.io/name: davit}
rules:
  - apiGroups: [apps]
    resources: [controllerrevisions, deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps.kruise.io]
    resources: [clonesets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit
  namespace: "{{ .Release.Namespace }}"
  labels: {app.kubernetes.io/name: davit}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit
  namespace: "{{ .Release.Namespace }}"
  labels: {app.kubernetes.io/name: davit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: "{{ .Release.Namespace }}"}
{{- if not .Values.hubOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-local-addons
  labels: {app.kubernetes.io/name: davit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: "{{ .Release.Namespace }}"}
{{- end }}
