# Required: where you pushed the image that `make image` builds.
image: ""
imagePullSecrets: []

# True leaves out the right to install addons on the host's own cluster.
hubOnly: false

# True keeps a TargetCluster for each Cluster API Cluster.
clusterAPI: false

# The source of a volume to mount as a plugin directory, such as {persistentVolumeClaim: {claimName: plugins}}.
pluginVolume: {}

# The text of a Sigstore trusted_root.json, as from --set-file. Keyless signatures are verified against it, and
# not against the public instance.
trustedRoot: ""

# A Secret whose key config.yaml is the file of --config, with credential commands and proxies.
configSecret: ""

# A Secret whose keys become the host's environment variables, such as HTTPS_PROXY and NO_PROXY.
envSecret: ""

# Further arguments of `davit run`, such as --log-format=json.
extraArgs: []
extraEnv: []

# For the programs and the cloud identity that credential commands use.
extraVolumes: []
extraVolumeMounts: []
serviceAccountAnnotations: {}

replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
