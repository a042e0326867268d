{{- if semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: davit-in-use
  labels: {app.kubernetes.io/name: davit}
spec:
  paramKind: {apiVersion: v1, kind: Secret}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [namespaces]
        resourceNames: ["{{ .Release.Namespace }}"]
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [customresourcedefinitions]
        resourceNames:
          {{- range .Files.Get "crds.yaml" | trimPrefix "---\n" | splitList "\n---\n" }}
          - {{ (fromYaml .).metadata.name }}
          {{- end }}
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        it is kept because addons are installed or WorkloadRollouts exist. They go on running, and a new Davit will
        take them up. Do not repeat this command; to remove everything, install Davit again and delete them first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: davit-in-use
  labels: {app.kubernetes.io/name: davit}
spec:
  policyName: davit-in-use
  validationActions: [Deny]
  paramRef:
    namespace: "{{ .Release.Namespace }}"
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
        - {key: davit.dev/revision-of, operator: Exists}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: davit-rollouts-in-use
  labels: {app.kubernetes.io/name: davit}
spec:
  policyName: davit-in-use
  validationActions: [Deny]
  paramRef:
    namespace: "{{ .Release.Namespace }}"
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
        - {key: davit.dev/workload-rollouts-exist, operator: Exists}
{{- end }}
