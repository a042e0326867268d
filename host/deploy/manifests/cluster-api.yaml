---
# To keep a TargetCluster for each Cluster API Cluster. Reading its kubeconfig takes davit-inputs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-cluster-api
  labels: {app.kubernetes.io/name: davit}
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [davit.dev]
    resources: [targetclusters]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-cluster-api
  labels: {app.kubernetes.io/name: davit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-cluster-api}
subjects:
  - {kind: ServiceAccount, name: davit, namespace: "$(NAMESPACE)"}
