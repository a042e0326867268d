---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit
  namespace: "$(NAMESPACE)"
  labels: {app.kubernetes.io/name: davit}
---
# All that the host needs across the cluster in order to manage other clusters.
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
  # To tell the removal of an Addon from that of its namespace, or of Davit.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # The same, and to notice new APIs without polling.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # The workloads of hosted control planes.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list, watch]
  # To tell, before a watch resumes, that the cluster has been neither replaced nor restored.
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
  - {kind: ServiceAccount, name: davit, namespace: "$(NAMESPACE)"}
---
# Kubeconfigs and valuesFrom. It is bound only in the host's namespace; bind it in any other that has Addons.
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
  namespace: "$(NAMESPACE)"
  labels: {app.kubernetes.io/name: davit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-inputs}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: "$(NAMESPACE)"}
---
# For a hub-only host: bind it in each namespace that has WorkloadRollouts.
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
# Revisions and leader election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit
  namespace: "$(NAMESPACE)"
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
  namespace: "$(NAMESPACE)"
  labels: {app.kubernetes.io/name: davit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: "$(NAMESPACE)"}
