---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit
  namespace: "$(NAMESPACE)"
  labels: {app.kubernetes.io/name: davit}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/instance: davit}
  template:
    metadata:
      labels: {app.kubernetes.io/name: davit, app.kubernetes.io/instance: davit}$(POD_ANNOTATIONS)
    spec:
      serviceAccountName: davit
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/instance: davit}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: davit
          image: "$(IMAGE)"
          args:
            - run
            - --namespace=$(NAMESPACE)
            - --listen=0.0.0.0:8080
            - --plugins=/opt/davit/plugins
            - --plugins=/etc/davit/volume
            - --plugins=/etc/davit/pushed$(FURTHER_ARGUMENTS)
          env:
            # A folder of its own, since the host uses no cache that others can write to.
            - {name: DAVIT_CACHE_DIR, value: /var/cache/davit/compiled}$(ENV_FROM)
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: volume, mountPath: /etc/davit/volume, readOnly: true}
            - {name: pushed, mountPath: /etc/davit/pushed, readOnly: true}
            - {name: cache, mountPath: /var/cache/davit}$(FURTHER_MOUNTS)
      volumes:
        - name: volume
          $(PLUGIN_VOLUME)
        # `davit plugin push` creates it, so that applying this again loses no plugin.
        - name: pushed
          configMap: {name: davit-plugins, optional: true}
        - name: cache
          emptyDir: {sizeLimit: 1Gi}$(FURTHER_VOLUMES)
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: davit
  namespace: "$(NAMESPACE)"
  labels: {app.kubernetes.io/name: davit}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/instance: davit}
