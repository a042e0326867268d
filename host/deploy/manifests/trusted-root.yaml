---
apiVersion: v1
kind: ConfigMap
metadata:
  name: davit-trusted-root
  namespace: "$(NAMESPACE)"
  labels: {app.kubernetes.io/name: davit}
data:
  trusted_root.json: $(TRUSTED_ROOT)
