---
# Keeps the namespace and the CRDs while any addon or WorkloadRollout exists. They hold the Addons, their
# revisions and generated passwords, and perhaps addons' pods; and with no host left, finalizers would wedge both.
# It comes last, so that `kubectl delete -f` meets it before removing it.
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
        resourceNames: ["$(NAMESPACE)"]
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [customresourcedefinitions]
        resourceNames: $(CRD_NAMES)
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
  # The policy applies if some revision exists.
  paramRef:
    namespace: "$(NAMESPACE)"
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
  # It also applies while the host keeps the Secret that says that some WorkloadRollout exists.
  paramRef:
    namespace: "$(NAMESPACE)"
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
        - {key: davit.dev/workload-rollouts-exist, operator: Exists}
