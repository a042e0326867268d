---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit
  namespace: "{{ .Release.Namespace }}"
  labels: {app.kubernetes.io/name: davit}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/instance: davit}
  template:
    metadata:
      labels: {app.kubernetes.io/name: davit, app.kubernetes.io/instance: davit}
      {{- with .Values.trustedRoot }}
      annotations: {checksum/trusted-root: "{{ sha256sum . }}"}
      {{- end }}
    spec:
      serviceAccountName: davit
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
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
          image: {{ required "set image to where you pushed the image that `make image` builds" .Values.image | quote }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --listen=0.0.0.0:8080
            - --plugins=/opt/davit/plugins
            - --plugins=/etc/davit/volume
            - --plugins=/etc/davit/pushed
            {{- if .Values.clusterAPI }}
            - --cluster-api
            {{- end }}
            {{- if .Values.trustedRoot }}
            - --trusted-root=/etc/davit/sigstore/trusted_root.json
            {{- end }}
            {{- if .Values.configSecret }}
            - --config=/etc/davit/host-config/config.yaml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: DAVIT_CACHE_DIR, value: /var/cache/davit/compiled}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.envSecret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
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
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: volume, mountPath: /etc/davit/volume, readOnly: true}
            - {name: pushed, mountPath: /etc/davit/pushed, readOnly: true}
            - {name: cache, mountPath: /var/cache/davit}
            {{- if .Values.trustedRoot }}
            - {name: trusted-root, mountPath: /etc/davit/sigstore, readOnly: true}
            {{- end }}
            {{- if .Values.configSecret }}
            - {name: host-config, mountPath: /etc/davit/host-config, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: volume
          {{- .Values.pluginVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        - name: pushed
          configMap: {name: davit-plugins, optional: true}
        - name: cache
          emptyDir: {sizeLimit: 1Gi}
        {{- if .Values.trustedRoot }}
        - {name: trusted-root, configMap: {name: davit-trusted-root}}
        {{- end }}
        {{- with .Values.configSecret }}
        - {name: host-config, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: davit
  namespace: "{{ .Release.Namespace }}"
  labels: {app.kubernetes.io/name: davit}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/instance: davit}
