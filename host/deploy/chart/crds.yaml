---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addons.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: Addon
    plural: addons
    singular: addon
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.plugin
      name: Plugin
      type: string
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One installation of one plugin on one cluster.
        properties:
          spec:
            description: What to install, and where.
            properties:
              adopt:
                description: >-
                  If true, Davit adopts rendered objects that already exist and belong to no
                  other Addon.
                type: boolean
              allowEmpty:
                description: >-
                  If true, the plugin may render no objects at all, which prunes all of the
                  addon's objects.
                type: boolean
              clusterName:
                description: >-
                  The TargetCluster to install on, in this namespace. If empty, the cluster where
                  Davit runs. Immutable.
                maxLength: 253
                pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                type: string
              clusterOperator:
                description: |-
                  The name of a config.openshift.io/v1 ClusterOperator on the target cluster, to which Davit copies the
                  Addon's status.
                maxLength: 253
                pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                type: string
              crds:
                description: |-
                  What to do with a chart's crds/ folder. Apply (the default): create its CRDs, and update those that the
                  same chart applied at no higher version. CreateOnly: never update them. Skip: leave the folder out. To
                  take over CRDs that someone else installed, set both Apply and adopt.
                enum:
                - Apply
                - CreateOnly
                - Skip
                type: string
              degradedAfter:
                description: >-
                  How long a fault must last before the Degraded condition becomes True, 2m by
                  default.
                minLength: 2
                nullable: true
                pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                type: string
              deletionPolicy:
                description: |-
                  What happens to the addon's objects when the Addon is deleted. Delete (the default): they are deleted
                  too. Orphan: they are left running.
                enum:
                - Delete
                - Orphan
                type: string
              dependsOn:
                description: |-
                  Addons in this namespace that must be Ready before this one is installed or upgraded. They are not
                  removed until this one has been.
                items:
                  maxLength: 253
                  minLength: 1
                  pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                  type: string
                maxItems: 64
                type: array
              healthChecks:
                description: |-
                  Says in CEL when objects of a kind are healthy. These checks replace the plugin's verdicts and the
                  built-in ones.
                items:
                  description: |-
                    Selects objects, and says in CEL how they are doing. An object's top-level fields, such as `status`, are the
                    variables. The first expression that is true decides, in the order inProgress, failed, current. If none is,
                    or one meets a missing field, the object is Progressing.
                  properties:
                    apiVersion:
                      description: The API group and version of the objects. Every version of that group matches.
                      maxLength: 317
                      minLength: 1
                      type: string
                    current:
                      description: If this is true, the object is Healthy.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    failed:
                      description: If this is true, the object is Degraded.
                      maxLength: 4096
                      type: string
                    inProgress:
                      description: If this is true, the object is Progressing.
                      maxLength: 4096
                      type: string
                    kind:
                      description: The kind of the objects.
                      maxLength: 63
                      minLength: 1
                      type: string
                    name:
                      description: Matches only objects with this name. If empty, those that no other check names.
                      maxLength: 253
                      type: string
                  required:
                  - apiVersion
                  - current
                  - kind
                  type: object
                maxItems: 64
                type: array
              ignoreFields:
                description: >-
                  Fields that Davit sets only when it creates an object. Later changes to them
                  are not reverted.
                items:
                  description: Selects the fields to ignore, and the objects in which to ignore them.
                  properties:
                    kind:
                      description: Matches only objects of this kind. If empty, any kind.
                      type: string
                    name:
                      description: Matches only objects with this name. If empty, any name.
                      type: string
                    paths:
                      description: >-
                        JSON pointers to the fields, such as /spec/replicas. A `*` matches every list
                        item or map key.
                      items:
                        pattern: ^/.+
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                  required:
                  - paths
                  type: object
                maxItems: 64
                type: array
              imageRegistries:
                description: |-
                  Moves containers' images to mirrors, after the rules of images. The longest matching prefix applies,
                  and of equal ones the last.
                items:
                  description: Moves the images of one registry, or of a path in it, to a mirror.
                  properties:
                    from:
                      description: |-
                        A registry with an optional path, such as quay.io or docker.io/library. An image that names no
                        registry is in docker.io.
                      maxLength: 512
                      minLength: 1
                      type: string
                    to:
                      description: What replaces that part of the image's name, such as mirror.example.com/quay.
                      maxLength: 512
                      minLength: 1
                      type: string
                  required:
                  - from
                  - to
                  type: object
                maxItems: 256
                type: array
              images:
                description: >-
                  Changes the names, tags or digests of containers' images, in order and after
                  the patches.
                items:
                  description: Changes the name, tag or digest of one image, as in a kustomization.
                  properties:
                    digest:
                      description: >-
                        Replaces the digest. Unless newTag is set too, it drops any tag that the image
                        has.
                      maxLength: 256
                      type: string
                    name:
                      description: The image's name as it is rendered, without a tag or a digest.
                      maxLength: 512
                      minLength: 1
                      type: string
                    newName:
                      description: Replaces the name.
                      maxLength: 512
                      type: string
                    newTag:
                      description: Replaces the tag, and drops any digest that the image has.
                      maxLength: 128
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
              instanceName:
                description: |-
                  The instance name that is passed to the plugin, like a Helm release name. Defaults to the Addon's
                  name. Immutable.
                maxLength: 253
                pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                type: string
              managementState:
                description: |-
                  Managed (the default): install and maintain the addon. Unmanaged: leave its objects as they are.
                  Removed: uninstall it, but keep the Addon.
                enum:
                - Managed
                - Unmanaged
                - Removed
                type: string
              onUpgradeFailure:
                description: |-
                  What to do when an upgrade fails. Rollback (the default): return to the last healthy revision. Stay:
                  leave the failed revision in place.
                enum:
                - Rollback
                - Stay
                type: string
              patches:
                description: |-
                  Patches for what the plugin renders, hooks and the objects of upgrade steps included. They are applied
                  in order, and changing one is an upgrade.
                items:
                  description: A patch for rendered objects, as in a kustomization.
                  properties:
                    optional:
                      description: If true, the patch may match no object. Otherwise that stalls the Addon.
                      type: boolean
                    patch:
                      description: |-
                        YAML or JSON. A list is a JSON patch (RFC 6902). A map is a strategic merge patch, which replaces the
                        lists of a custom resource whole.
                      minLength: 1
                      type: string
                    target:
                      description: |-
                        Selects the objects to patch. Without it, a strategic merge patch names its object by its own
                        apiVersion, kind and metadata.
                      nullable: true
                      properties:
                        annotationSelector:
                          description: The same, for annotations.
                          type: string
                        group:
                          description: The API group, such as apps.
                          type: string
                        kind:
                          description: The kind, such as Deployment or Deployment|DaemonSet.
                          type: string
                        labelSelector:
                          description: A label selector as kubectl takes it, such as `app=web,tier in (front,back)`.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: >-
                            The object's namespace. One that is rendered without a namespace is in the
                            target namespace.
                          type: string
                        version:
                          description: The API version without the group, such as v1.
                          type: string
                      type: object
                  required:
                  - patch
                  type: object
                maxItems: 256
                type: array
              plugin:
                description: The plugin's name. Immutable.
                maxLength: 63
                minLength: 1
                pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                type: string
              pluginDigest:
                description: Pins the plugin by its digest, which the AddonPlugin's status shows.
                pattern: ^(sha256:[0-9a-f]{64})?$
                type: string
              pluginVersion:
                description: |-
                  Pins the version of the plugin itself. If empty, Davit uses the highest loaded plugin version that
                  offers the addon's version.
                maxLength: 128
                type: string
              retry:
                description: How many times, and after what delay, a failed write is retried.
                properties:
                  backoff:
                    description: The delay before the first retry, 5s by default.
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                    type: string
                  limit:
                    description: The number of retries after the first attempt, 5 by default.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  maxBackoff:
                    description: The maximum delay between retries, 5m by default.
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                    type: string
                type: object
              serviceAccountName:
                description: |-
                  A ServiceAccount in this namespace for Davit to impersonate. Required to install on the cluster where
                  Davit runs, unless the Addon is in Davit's own namespace.
                maxLength: 253
                pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                type: string
              targetNamespace:
                description: |-
                  The namespace for rendered objects that specify none. It is created if it is missing. Defaults to the
                  plugin's default namespace, or else to the Addon's namespace.
                maxLength: 63
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                type: string
              timeout:
                description: |-
                  How long to wait without progress before failing, 5m by default. The timer resets whenever one more
                  updated pod becomes ready.
                minLength: 2
                nullable: true
                pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                type: string
              values:
                description: Values that configure the addon. They are merged over those from valuesFrom.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: |-
                  Secrets and ConfigMaps in this namespace that hold values as YAML. Later entries override earlier
                  ones.
                items:
                  description: A YAML map of values, or one plain value, in a Secret or a ConfigMap.
                  properties:
                    key:
                      description: The key that holds the YAML, values.yaml by default.
                      nullable: true
                      type: string
                    kind:
                      description: Secret or ConfigMap.
                      enum:
                      - Secret
                      - ConfigMap
                      type: string
                    name:
                      description: The name of the Secret or ConfigMap, in the Addon's namespace.
                      maxLength: 253
                      minLength: 1
                      pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                      type: string
                    optional:
                      description: If true, this source is skipped when the object or the key is missing.
                      type: boolean
                    snapshot:
                      description: "Set by an AddonSet: the ID of a stored copy of this source, which is read instead of the source."
                      maxLength: 64
                      type: string
                    targetPath:
                      description: |-
                        If set, the key holds one plain text instead of YAML, which becomes the value at this path, such as
                        provider.token. Write a dot within a name as `\.`.
                      maxLength: 1024
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 32
                type: array
              version:
                description: |-
                  The version of the addon to install. If empty, the first install uses the plugin's default version,
                  and the Addon then stays on that version.
                maxLength: 128
                type: string
            required:
            - plugin
            type: object
            x-kubernetes-validations:
            - message: plugin is immutable; create another object instead
              rule: "(has(self.plugin) ? self.plugin : '') == (has(oldSelf.plugin) ? oldSelf.plugin : '')"
            - message: clusterName is immutable; create another object instead
              rule: "(has(self.clusterName) ? self.clusterName : '') == (has(oldSelf.clusterName) ? oldSelf.clusterName : '')"
            - message: instanceName is immutable; create another object instead
              rule: "(has(self.instanceName) ? self.instanceName : '') == (has(oldSelf.instanceName) ? oldSelf.instanceName : '')"
          status:
            description: The state of an Addon.
            nullable: true
            properties:
              clusterOperator:
                description: The name of the ClusterOperator that Davit may have created for this Addon.
                type: string
              clusterUid:
                description: |-
                  The TargetCluster's clusterUid when the addon was installed. If that changes, the cluster was
                  recreated, and the addon is installed again.
                type: string
              components:
                description: The conditions of the addon's individual components.
                items:
                  description: A condition of one component of an addon.
                  properties:
                    component:
                      description: The component's name.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status.
                      type: string
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The Addon condition that this one contributes to.
                      enum:
                      - Degraded
                      - Progressing
                      - Available
                      - Upgradeable
                      type: string
                  required:
                  - component
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              conditions:
                description: |-
                  Ready, Reconciling, Stalled and PluginLoaded; and Degraded, Progressing, Available and Upgradeable,
                  which each combine the component conditions of that type.
                items:
                  description: One aspect of a resource's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that the condition is based on.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The type of the condition, such as Ready.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              equivalentPlugins:
                description: |-
                  Plugin releases, pinned by pluginDigest, that rendered the same objects as an existing revision and so
                  created no new one. They let Davit match the pin to that revision after the plugin's file is removed.
                  At most 5 are listed.
                items:
                  description: >-
                    A plugin release that renders the same objects as a stored revision, which
                    another release created.
                  properties:
                    digest:
                      description: The digest of the plugin release.
                      type: string
                    revision:
                      description: The revision that first had those objects.
                      format: int64
                      type: integer
                  required:
                  - digest
                  - revision
                  type: object
                type: array
              handled:
                description: >-
                  The last values of the retry, rollback, regenerate and skip-window annotations
                  that Davit has handled.
                properties:
                  regenerate:
                    description: The value of the davit.dev/regenerate annotation.
                    type: string
                  retry:
                    description: The value of the davit.dev/retry annotation.
                    type: string
                  rollback:
                    description: The value of the davit.dev/rollback annotation.
                    type: string
                  skipWindow:
                    description: The value of the davit.dev/skip-window annotation.
                    type: string
                type: object
              jobs:
                additionalProperties:
                  description: The last observed state of a Job.
                  enum:
                  - Started
                  - Succeeded
                  - Failed
                  type: string
                description: |-
                  The outcome of each rendered Job, keyed by its name and content, so that a Job that has been deleted
                  is not run again.
                type: object
              keptObjects:
                description: |-
                  Objects that are no longer part of the addon but were not deleted, such as CRDs. At most 100 are
                  listed.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: The Addon's lifecycle phase.
                enum:
                - Pending
                - Initializing
                - Reinitializing
                - Checking
                - Running
                - Upgrading
                - Failed
                - Terminating
                - Removed
                type: string
              progress:
                description: >-
                  The progress of applying or removing the current revision. Unset once the
                  revision has become healthy.
                nullable: true
                properties:
                  activity:
                    description: |-
                      What Davit is doing. Applying: applying the revision. Checking: waiting for it to become healthy.
                      Confirming: checking a revision that was found applied after the status was lost. Halted: stopped by a
                      failure. Withdrawing, then Withdrawn: removing a failed install. Removing: uninstalling the addon.
                    enum:
                    - Applying
                    - Checking
                    - Confirming
                    - Halted
                    - Withdrawing
                    - Withdrawn
                    - Removing
                    type: string
                  attempt:
                    description: >-
                      Counts the attempts at this revision. A hook that failed in one attempt runs
                      again in the next.
                    format: int32
                    type: integer
                  deadline:
                    description: The time at which the current wait times out.
                    format: date-time
                    nullable: true
                    type: string
                  failure:
                    description: Why the last attempt failed.
                    nullable: true
                    properties:
                      message:
                        description: A human-readable explanation.
                        type: string
                      reason:
                        description: A machine-readable reason, in UpperCamelCase.
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  jobFailures:
                    description: How often the Job of the current upgrade step has failed.
                    format: int32
                    type: integer
                  readyPods:
                    description: >-
                      The highest number of updated, ready pods seen so far. A higher number extends
                      the deadline.
                    format: int64
                    type: integer
                  retryAt:
                    description: When the next retry is due.
                    format: date-time
                    nullable: true
                    type: string
                  stagesDone:
                    description: How many stages (hooks, upgrade steps and waves) are complete.
                    format: int32
                    type: integer
                required:
                - activity
                type: object
              reason:
                description: "Why the Addon is not Ready: the Ready condition's reason and message."
                type: string
              relatedObjects:
                description: >-
                  The addon's objects, and others that its plugin reports as related. At most 100
                  are listed.
                items:
                  description: An object to inspect when troubleshooting the addon.
                  properties:
                    group:
                      description: The API group; empty for the core group.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace; empty for a cluster-scoped object.
                      type: string
                    resource:
                      description: The plural resource name, such as deployments.
                      type: string
                  required:
                  - group
                  - name
                  - resource
                  type: object
                type: array
              retryCount:
                description: How many retries the current install or upgrade has used.
                format: int32
                type: integer
              revisions:
                description: The numbers of the applied, healthy, failed and pruned revisions.
                properties:
                  applied:
                    description: The revision that is applied, or is being applied.
                    format: int64
                    nullable: true
                    type: integer
                  failed:
                    description: >-
                      The revision that failed or was rolled back. It is not tried again until the
                      Addon's input changes.
                    format: int64
                    nullable: true
                    type: integer
                  healthy:
                    description: The last revision that was healthy. A rollback returns to it.
                    format: int64
                    nullable: true
                    type: integer
                  pruned:
                    description: "The last revision for which pruning has finished: earlier revisions have no objects left to delete."
                    format: int64
                    nullable: true
                    type: integer
                type: object
              version:
                description: The last addon version that was healthy.
                type: string
              versions:
                description: The running versions of the addon's components.
                items:
                  description: The running version of one component of an addon.
                  properties:
                    name:
                      description: The component's name.
                      type: string
                    version:
                      description: The component's version.
                      type: string
                  required:
                  - name
                  - version
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Addon
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addonplugins.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: AddonPlugin
    plural: addonplugins
    singular: addonplugin
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.releases[0].pluginVersion
      name: Release
      type: string
    - jsonPath: .status.releases[0].defaultVersion
      name: Default
      type: string
    - jsonPath: .status.refused[0].source
      name: Refused
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The releases of one plugin that the host has loaded, and the files that it
          refused.
        properties:
          spec:
            description: |-
              Davit creates an AddonPlugin for each plugin name that it finds. Create one yourself to load a plugin from
              an OCI registry or a chart repository.
            properties:
              sources:
                description: Where to pull releases of this plugin from.
                items:
                  description: >-
                    One artifact in an OCI registry, or a repository that has the plugin in many
                    versions.
                  properties:
                    caBundle:
                      description: PEM-encoded CA certificates to trust in addition to the system's.
                      type: string
                    chart:
                      description: The chart's name in the repository. By default it is this object's name.
                      maxLength: 253
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                      type: string
                    interval:
                      default: 10m
                      description: How often to check whether a tag or a version has new content.
                      minLength: 2
                      pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                      type: string
                    maxSizeMiB:
                      default: 128
                      description: The maximum size of a download, in MiB. It applies to a repository's index too.
                      format: int32
                      maximum: 1024.0
                      minimum: 1.0
                      type: integer
                    plainHttp:
                      default: false
                      description: |-
                        If true, pulls from a registry over HTTP instead of HTTPS. Credentials are then sent unencrypted, and
                        content that is named by a tag can be tampered with.
                      type: boolean
                    pullSecretRef:
                      description: >-
                        A Secret in Davit's namespace with the keys username and password, or with the
                        key .dockerconfigjson.
                      nullable: true
                      properties:
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                          type: string
                      required:
                      - name
                      type: object
                    repository:
                      description: |-
                        In place of url: a Helm repository, such as https://charts.example.com, or oci://HOST/PATH, the folder
                        above the chart. Davit fetches whichever versions Addons name.
                      maxLength: 512
                      pattern: ^(https?|oci)://[^/@\s]+(/\S*)?$
                      type: string
                    timeout:
                      default: 2m
                      description: How long one pull may take.
                      minLength: 2
                      pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                      type: string
                    url:
                      default: ""
                      description: |-
                        oci://HOST/REPOSITORY:TAG, or oci://HOST/REPOSITORY@DIGEST for content that never changes. The
                        plugin's name must equal this object's name.
                      maxLength: 512
                      pattern: ^(oci://[^/@\s]+/\S+:\S+)?$
                      type: string
                    verify:
                      description: If set, only content with a cosign signature by one of these signers is loaded.
                      nullable: true
                      properties:
                        identities:
                          description: The identities whose keyless signatures are accepted.
                          items:
                            description: >-
                              Two regular expressions, each of which must match a whole field of the signer's
                              certificate.
                            properties:
                              issuer:
                                description: Matches the URL of the OpenID Connect provider that the signer signed in with.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              subject:
                                description: Matches the signer's email address, or the URL of the workflow that signed.
                                maxLength: 1024
                                minLength: 1
                                type: string
                            required:
                            - issuer
                            - subject
                            type: object
                          maxItems: 16
                          minItems: 1
                          type: array
                        publicKeysSecretRef:
                          description: >-
                            A Secret in Davit's namespace. Each of its entries whose name ends in .pub is a
                            public key in PEM.
                          nullable: true
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                              type: string
                          required:
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of publicKeysSecretRef and identities
                        rule: has(self.publicKeysSecretRef) != has(self.identities)
                  type: object
                  x-kubernetes-validations:
                  - message: give either url or repository
                    rule: (self.url != '') != has(self.repository)
                  - message: chart goes with repository, not with url
                    rule: "!has(self.chart) || has(self.repository)"
                  - message: >-
                      verify needs an oci:// source, because an HTTP repository has no cosign
                      signatures
                    rule: "!has(self.verify) || !has(self.repository) || self.repository.startsWith('oci://')"
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - url
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: give only one repository
                  rule: self.filter(it, has(it.repository)).size() <= 1
            type: object
          status:
            description: The releases of the plugin that are loaded, and the sources that were refused.
            nullable: true
            properties:
              refused:
                description: |-
                  Sources that could not be loaded. If the plugin's name could not be read from a file, it is listed in
                  an AddonPlugin named after the file.
                items:
                  description: A file or URL that could not be loaded.
                  properties:
                    message:
                      description: Why it was refused, and how to fix that.
                      type: string
                    source:
                      description: The file or URL.
                      type: string
                    worker:
                      description: The worker name of the Davit instance that reports this entry, if it has one.
                      type: string
                  required:
                  - message
                  - source
                  type: object
                type: array
              releases:
                description: The loaded releases of the plugin, highest version first.
                items:
                  description: One loaded release of a plugin.
                  properties:
                    defaultVersion:
                      description: The addon version that is installed when an Addon specifies none.
                      type: string
                    digest:
                      description: >-
                        The digest of the plugin's content, without the engine of a bundle or a chart.
                        An Addon can pin it with pluginDigest.
                      type: string
                    ociDigest:
                      description: The digest of the OCI manifest, if the release was pulled from a registry.
                      type: string
                    pluginVersion:
                      description: The version of the plugin itself. An Addon can pin it with pluginVersion.
                      type: string
                    signer:
                      description: The key or the identity whose signature of that manifest was verified.
                      type: string
                    source:
                      description: The file or URL that the release was loaded from.
                      type: string
                    versions:
                      description: The addon versions that the release can install.
                      items:
                        type: string
                      type: array
                    worker:
                      description: The worker name of the Davit instance that reports this entry, if it has one.
                      type: string
                    wraps:
                      description: The plugins whose renders the release builds on.
                      items:
                        type: string
                      type: array
                  required:
                  - defaultVersion
                  - digest
                  - pluginVersion
                  - source
                  - versions
                  type: object
                type: array
            type: object
        required:
        - spec
        title: AddonPlugin
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addonsets.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: AddonSet
    plural: addonsets
    singular: addonset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.plugin
      name: Plugin
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.clusters
      name: Clusters
      type: integer
    - jsonPath: .status.updatedClusters
      name: Updated
      type: integer
    - jsonPath: .status.failedClusters
      name: Failed
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One Addon, named SET-CLUSTER, for each TargetCluster that matches. Changes
          reach them in batches.
        properties:
          spec:
            description: What to install on which clusters, and how changes reach them.
            properties:
              clusterSelector:
                description: >-
                  Selects TargetClusters in this namespace by their labels. An empty selector
                  selects all of them.
                properties:
                  matchExpressions:
                    description: Label requirements that must all be met.
                    items:
                      description: One requirement of a label selector.
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: >-
                            The values to compare the label with. Required for In and NotIn, and not
                            allowed otherwise.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    type: object
                type: object
              clusterValues:
                description: |-
                  Values that differ by cluster. In their text, ${cluster.name}, ${cluster.labels.KEY} and
                  ${cluster.values.PATH} stand for those of the TargetCluster, and $${ for a literal ${. They are merged
                  over the template's values, and under those of the overrides.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              overrides:
                description: |-
                  Additional values, patches and image rules, or another version, for some of the clusters. Later entries
                  override earlier ones.
                items:
                  description: What differs for the clusters that match a selector.
                  properties:
                    clusterSelector:
                      description: Selects which of the set's clusters get these values.
                      properties:
                        matchExpressions:
                          description: Label requirements that must all be met.
                          items:
                            description: One requirement of a label selector.
                            properties:
                              key:
                                description: The label's key.
                                maxLength: 317
                                minLength: 1
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: >-
                                  The values to compare the label with. Required for In and NotIn, and not
                                  allowed otherwise.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                0)
                          maxItems: 32
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have these values.
                          type: object
                      type: object
                    imageRegistries:
                      description: >-
                        Mirrors that are appended to the template's. Each replaces an earlier one with
                        the same from.
                      items:
                        description: Moves the images of one registry, or of a path in it, to a mirror.
                        properties:
                          from:
                            description: |-
                              A registry with an optional path, such as quay.io or docker.io/library. An image that names no
                              registry is in docker.io.
                            maxLength: 512
                            minLength: 1
                            type: string
                          to:
                            description: What replaces that part of the image's name, such as mirror.example.com/quay.
                            maxLength: 512
                            minLength: 1
                            type: string
                        required:
                        - from
                        - to
                        type: object
                      maxItems: 64
                      type: array
                    images:
                      description: Rules for images that are applied after the template's.
                      items:
                        description: Changes the name, tag or digest of one image, as in a kustomization.
                        properties:
                          digest:
                            description: >-
                              Replaces the digest. Unless newTag is set too, it drops any tag that the image
                              has.
                            maxLength: 256
                            type: string
                          name:
                            description: The image's name as it is rendered, without a tag or a digest.
                            maxLength: 512
                            minLength: 1
                            type: string
                          newName:
                            description: Replaces the name.
                            maxLength: 512
                            type: string
                          newTag:
                            description: Replaces the tag, and drops any digest that the image has.
                            maxLength: 128
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 64
                      type: array
                    patches:
                      description: Patches that are applied after the template's.
                      items:
                        description: A patch for rendered objects, as in a kustomization.
                        properties:
                          optional:
                            description: If true, the patch may match no object. Otherwise that stalls the Addon.
                            type: boolean
                          patch:
                            description: |-
                              YAML or JSON. A list is a JSON patch (RFC 6902). A map is a strategic merge patch, which replaces the
                              lists of a custom resource whole.
                            minLength: 1
                            type: string
                          target:
                            description: |-
                              Selects the objects to patch. Without it, a strategic merge patch names its object by its own
                              apiVersion, kind and metadata.
                            nullable: true
                            properties:
                              annotationSelector:
                                description: The same, for annotations.
                                type: string
                              group:
                                description: The API group, such as apps.
                                type: string
                              kind:
                                description: The kind, such as Deployment or Deployment|DaemonSet.
                                type: string
                              labelSelector:
                                description: A label selector as kubectl takes it, such as `app=web,tier in (front,back)`.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              namespace:
                                description: >-
                                  The object's namespace. One that is rendered without a namespace is in the
                                  target namespace.
                                type: string
                              version:
                                description: The API version without the group, such as v1.
                                type: string
                            type: object
                        required:
                        - patch
                        type: object
                      maxItems: 64
                      type: array
                    values:
                      description: Values that are merged over the template's values.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    valuesFrom:
                      description: Sources of values that are appended to the template's valuesFrom.
                      items:
                        description: A YAML map of values, or one plain value, in a Secret or a ConfigMap.
                        properties:
                          key:
                            description: The key that holds the YAML, values.yaml by default.
                            nullable: true
                            type: string
                          kind:
                            description: Secret or ConfigMap.
                            enum:
                            - Secret
                            - ConfigMap
                            type: string
                          name:
                            description: The name of the Secret or ConfigMap, in the Addon's namespace.
                            maxLength: 253
                            minLength: 1
                            pattern: ^([-.a-z0-9]|\$\{[^}]+\})+$
                            type: string
                          optional:
                            description: If true, this source is skipped when the object or the key is missing.
                            type: boolean
                          snapshot:
                            description: "Set by an AddonSet: the ID of a stored copy of this source, which is read instead of the source."
                            maxLength: 64
                            type: string
                          targetPath:
                            description: |-
                              If set, the key holds one plain text instead of YAML, which becomes the value at this path, such as
                              provider.token. Write a dot within a name as `\.`.
                            maxLength: 1024
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      maxItems: 32
                      type: array
                    version:
                      description: The version of the addon to install instead of the template's.
                      maxLength: 128
                      type: string
                  required:
                  - clusterSelector
                  type: object
                maxItems: 256
                type: array
              removalPolicy:
                description: |-
                  What happens when a cluster stops matching or the set is deleted. Orphan (the default): the cluster's
                  Addon is deleted, and its objects are left running. Uninstall: the objects are deleted too, in
                  batches.
                enum:
                - Orphan
                - Uninstall
                type: string
              rollout:
                description: "How a change is rolled out to the clusters: the batches, and the checks between them."
                properties:
                  batchPartition:
                    description: The index, from 0, of the last batch that may start. By default all may.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  batches:
                    description: |-
                      The batches, in order. The last one repeats until every cluster is updated. The default is one
                      cluster, then 25% at a time.
                    items:
                      description: One batch of an AddonSet's rollout.
                      properties:
                        clusters:
                          description: |-
                            How many clusters the batch updates: a count, or a percentage of the set's clusters, rounded up. It
                            always updates at least one.
                          maximum: 2147483647.0
                          minimum: 0.0
                          pattern: ^[0-9]{1,3}%$
                          x-kubernetes-int-or-string: true
                        soak:
                          description: How long this batch must stay healthy. Overrides rollout.soak.
                          minLength: 2
                          nullable: true
                          pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                          type: string
                      required:
                      - clusters
                      type: object
                    maxItems: 64
                    type: array
                  maxFailures:
                    description: "How many clusters may fail without failing the rollout: a count or a percentage, 0 by default."
                    maximum: 2147483647.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^[0-9]{1,3}%$
                    x-kubernetes-int-or-string: true
                  onFailure:
                    description: |-
                      What to do when more than maxFailures clusters fail. Halt (the default): update no more clusters.
                      Rollback: return the updated clusters to the last completed revision.
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  orderBy:
                    description: |-
                      A TargetCluster label that sets the order of the rollout: numeric values first, then other values,
                      then clusters without the label. Ties are ordered by name.
                    maxLength: 317
                    type: string
                  paused:
                    description: If true, no further batch is started.
                    type: boolean
                  soak:
                    description: >-
                      How long a batch must stay healthy before the rollout continues. By default
                      there is no wait.
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                    type: string
                  webhooks:
                    description: >-
                      Webhooks that must succeed at the start of the rollout, before or after each
                      batch, or at the end.
                    items:
                      description: >-
                        An HTTP request that must succeed before the rollout continues. It is retried
                        until it does.
                      properties:
                        expectedStatus:
                          description: The HTTP status codes that count as success. If empty, 200 to 299.
                          items:
                            format: int32
                            maximum: 599.0
                            minimum: 100.0
                            type: integer
                          maxItems: 16
                          type: array
                        metadata:
                          additionalProperties:
                            type: string
                          description: Key-value pairs that are sent in the request's body.
                          type: object
                        method:
                          description: POST (the default), GET or PUT.
                          enum:
                          - POST
                          - GET
                          - PUT
                          type: string
                        name:
                          description: Identifies the webhook in statuses and events, which never show its URL.
                          maxLength: 63
                          minLength: 1
                          type: string
                        timeout:
                          description: "How long to wait for the response: 10s by default, and at most 1m."
                          minLength: 2
                          nullable: true
                          pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                          type: string
                        type:
                          description: The point in the rollout at which the webhook is called.
                          enum:
                          - initialize-rollout
                          - pre-batch-rollout
                          - post-batch-rollout
                          - finalize-rollout
                          type: string
                        url:
                          description: >-
                            An http or https URL. Davit's configuration must allow its host. Redirects are
                            not followed.
                          maxLength: 2048
                          pattern: ^https?://
                          type: string
                      required:
                      - name
                      - type
                      - url
                      type: object
                    maxItems: 16
                    type: array
                type: object
              template:
                description: The template for each cluster's Addon.
                properties:
                  spec:
                    description: |-
                      The spec of each Addon. Here, dependsOn names other AddonSets: each Addon depends on their Addons for
                      the same cluster.
                    properties:
                      adopt:
                        description: >-
                          If true, Davit adopts rendered objects that already exist and belong to no
                          other Addon.
                        type: boolean
                      allowEmpty:
                        description: >-
                          If true, the plugin may render no objects at all, which prunes all of the
                          addon's objects.
                        type: boolean
                      clusterName:
                        description: >-
                          The TargetCluster to install on, in this namespace. If empty, the cluster where
                          Davit runs. Immutable.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                        type: string
                      clusterOperator:
                        description: |-
                          The name of a config.openshift.io/v1 ClusterOperator on the target cluster, to which Davit copies the
                          Addon's status.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                        type: string
                      crds:
                        description: |-
                          What to do with a chart's crds/ folder. Apply (the default): create its CRDs, and update those that the
                          same chart applied at no higher version. CreateOnly: never update them. Skip: leave the folder out. To
                          take over CRDs that someone else installed, set both Apply and adopt.
                        enum:
                        - Apply
                        - CreateOnly
                        - Skip
                        type: string
                      degradedAfter:
                        description: >-
                          How long a fault must last before the Degraded condition becomes True, 2m by
                          default.
                        minLength: 2
                        nullable: true
                        pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                        type: string
                      deletionPolicy:
                        description: |-
                          What happens to the addon's objects when the Addon is deleted. Delete (the default): they are deleted
                          too. Orphan: they are left running.
                        enum:
                        - Delete
                        - Orphan
                        type: string
                      dependsOn:
                        description: |-
                          Addons in this namespace that must be Ready before this one is installed or upgraded. They are not
                          removed until this one has been.
                        items:
                          maxLength: 253
                          minLength: 1
                          pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                          type: string
                        maxItems: 64
                        type: array
                      healthChecks:
                        description: |-
                          Says in CEL when objects of a kind are healthy. These checks replace the plugin's verdicts and the
                          built-in ones.
                        items:
                          description: |-
                            Selects objects, and says in CEL how they are doing. An object's top-level fields, such as `status`, are the
                            variables. The first expression that is true decides, in the order inProgress, failed, current. If none is,
                            or one meets a missing field, the object is Progressing.
                          properties:
                            apiVersion:
                              description: The API group and version of the objects. Every version of that group matches.
                              maxLength: 317
                              minLength: 1
                              type: string
                            current:
                              description: If this is true, the object is Healthy.
                              maxLength: 4096
                              minLength: 1
                              type: string
                            failed:
                              description: If this is true, the object is Degraded.
                              maxLength: 4096
                              type: string
                            inProgress:
                              description: If this is true, the object is Progressing.
                              maxLength: 4096
                              type: string
                            kind:
                              description: The kind of the objects.
                              maxLength: 63
                              minLength: 1
                              type: string
                            name:
                              description: Matches only objects with this name. If empty, those that no other check names.
                              maxLength: 253
                              type: string
                          required:
                          - apiVersion
                          - current
                          - kind
                          type: object
                        maxItems: 64
                        type: array
                      ignoreFields:
                        description: >-
                          Fields that Davit sets only when it creates an object. Later changes to them
                          are not reverted.
                        items:
                          description: Selects the fields to ignore, and the objects in which to ignore them.
                          properties:
                            kind:
                              description: Matches only objects of this kind. If empty, any kind.
                              type: string
                            name:
                              description: Matches only objects with this name. If empty, any name.
                              type: string
                            paths:
                              description: >-
                                JSON pointers to the fields, such as /spec/replicas. A `*` matches every list
                                item or map key.
                              items:
                                pattern: ^/.+
                                type: string
                              maxItems: 64
                              minItems: 1
                              type: array
                          required:
                          - paths
                          type: object
                        maxItems: 64
                        type: array
                      imageRegistries:
                        description: |-
                          Moves containers' images to mirrors, after the rules of images. The longest matching prefix applies,
                          and of equal ones the last.
                        items:
                          description: Moves the images of one registry, or of a path in it, to a mirror.
                          properties:
                            from:
                              description: |-
                                A registry with an optional path, such as quay.io or docker.io/library. An image that names no
                                registry is in docker.io.
                              maxLength: 512
                              minLength: 1
                              type: string
                            to:
                              description: What replaces that part of the image's name, such as mirror.example.com/quay.
                              maxLength: 512
                              minLength: 1
                              type: string
                          required:
                          - from
                          - to
                          type: object
                        maxItems: 256
                        type: array
                      images:
                        description: >-
                          Changes the names, tags or digests of containers' images, in order and after
                          the patches.
                        items:
                          description: Changes the name, tag or digest of one image, as in a kustomization.
                          properties:
                            digest:
                              description: >-
                                Replaces the digest. Unless newTag is set too, it drops any tag that the image
                                has.
                              maxLength: 256
                              type: string
                            name:
                              description: The image's name as it is rendered, without a tag or a digest.
                              maxLength: 512
                              minLength: 1
                              type: string
                            newName:
                              description: Replaces the name.
                              maxLength: 512
                              type: string
                            newTag:
                              description: Replaces the tag, and drops any digest that the image has.
                              maxLength: 128
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 256
                        type: array
                      instanceName:
                        description: |-
                          The instance name that is passed to the plugin, like a Helm release name. Defaults to the Addon's
                          name. Immutable.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                        type: string
                      managementState:
                        description: |-
                          Managed (the default): install and maintain the addon. Unmanaged: leave its objects as they are.
                          Removed: uninstall it, but keep the Addon.
                        enum:
                        - Managed
                        - Unmanaged
                        - Removed
                        type: string
                      onUpgradeFailure:
                        description: |-
                          What to do when an upgrade fails. Rollback (the default): return to the last healthy revision. Stay:
                          leave the failed revision in place.
                        enum:
                        - Rollback
                        - Stay
                        type: string
                      patches:
                        description: |-
                          Patches for what the plugin renders, hooks and the objects of upgrade steps included. They are applied
                          in order, and changing one is an upgrade.
                        items:
                          description: A patch for rendered objects, as in a kustomization.
                          properties:
                            optional:
                              description: If true, the patch may match no object. Otherwise that stalls the Addon.
                              type: boolean
                            patch:
                              description: |-
                                YAML or JSON. A list is a JSON patch (RFC 6902). A map is a strategic merge patch, which replaces the
                                lists of a custom resource whole.
                              minLength: 1
                              type: string
                            target:
                              description: |-
                                Selects the objects to patch. Without it, a strategic merge patch names its object by its own
                                apiVersion, kind and metadata.
                              nullable: true
                              properties:
                                annotationSelector:
                                  description: The same, for annotations.
                                  type: string
                                group:
                                  description: The API group, such as apps.
                                  type: string
                                kind:
                                  description: The kind, such as Deployment or Deployment|DaemonSet.
                                  type: string
                                labelSelector:
                                  description: A label selector as kubectl takes it, such as `app=web,tier in (front,back)`.
                                  type: string
                                name:
                                  description: The object's name.
                                  type: string
                                namespace:
                                  description: >-
                                    The object's namespace. One that is rendered without a namespace is in the
                                    target namespace.
                                  type: string
                                version:
                                  description: The API version without the group, such as v1.
                                  type: string
                              type: object
                          required:
                          - patch
                          type: object
                        maxItems: 256
                        type: array
                      plugin:
                        description: The plugin's name. Immutable.
                        maxLength: 63
                        minLength: 1
                        pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                        type: string
                      pluginDigest:
                        description: Pins the plugin by its digest, which the AddonPlugin's status shows.
                        pattern: ^(sha256:[0-9a-f]{64})?$
                        type: string
                      pluginVersion:
                        description: |-
                          Pins the version of the plugin itself. If empty, Davit uses the highest loaded plugin version that
                          offers the addon's version.
                        maxLength: 128
                        type: string
                      retry:
                        description: How many times, and after what delay, a failed write is retried.
                        properties:
                          backoff:
                            description: The delay before the first retry, 5s by default.
                            minLength: 2
                            nullable: true
                            pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                            type: string
                          limit:
                            description: The number of retries after the first attempt, 5 by default.
                            format: int32
                            maximum: 1000.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          maxBackoff:
                            description: The maximum delay between retries, 5m by default.
                            minLength: 2
                            nullable: true
                            pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                            type: string
                        type: object
                      serviceAccountName:
                        description: |-
                          A ServiceAccount in this namespace for Davit to impersonate. Required to install on the cluster where
                          Davit runs, unless the Addon is in Davit's own namespace.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                        type: string
                      targetNamespace:
                        description: |-
                          The namespace for rendered objects that specify none. It is created if it is missing. Defaults to the
                          plugin's default namespace, or else to the Addon's namespace.
                        maxLength: 63
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                        type: string
                      timeout:
                        description: |-
                          How long to wait without progress before failing, 5m by default. The timer resets whenever one more
                          updated pod becomes ready.
                        minLength: 2
                        nullable: true
                        pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                        type: string
                      values:
                        description: Values that configure the addon. They are merged over those from valuesFrom.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      valuesFrom:
                        description: |-
                          Secrets and ConfigMaps in this namespace that hold values as YAML. Later entries override earlier
                          ones.
                        items:
                          description: A YAML map of values, or one plain value, in a Secret or a ConfigMap.
                          properties:
                            key:
                              description: The key that holds the YAML, values.yaml by default.
                              nullable: true
                              type: string
                            kind:
                              description: Secret or ConfigMap.
                              enum:
                              - Secret
                              - ConfigMap
                              type: string
                            name:
                              description: The name of the Secret or ConfigMap, in the Addon's namespace.
                              maxLength: 253
                              minLength: 1
                              pattern: ^([-.a-z0-9]|\$\{[^}]+\})+$
                              type: string
                            optional:
                              description: If true, this source is skipped when the object or the key is missing.
                              type: boolean
                            snapshot:
                              description: "Set by an AddonSet: the ID of a stored copy of this source, which is read instead of the source."
                              maxLength: 64
                              type: string
                            targetPath:
                              description: |-
                                If set, the key holds one plain text instead of YAML, which becomes the value at this path, such as
                                provider.token. Write a dot within a name as `\.`.
                              maxLength: 1024
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        maxItems: 32
                        type: array
                      version:
                        description: |-
                          The version of the addon to install. If empty, the first install uses the plugin's default version,
                          and the Addon then stays on that version.
                        maxLength: 128
                        type: string
                    required:
                    - plugin
                    type: object
                    x-kubernetes-validations:
                    - message: plugin is immutable; create another object instead
                      rule: "(has(self.plugin) ? self.plugin : '') == (has(oldSelf.plugin) ? oldSelf.plugin : '')"
                    - message: clusterName is immutable; create another object instead
                      rule: "(has(self.clusterName) ? self.clusterName : '') == (has(oldSelf.clusterName) ? oldSelf.clusterName : '')"
                    - message: instanceName is immutable; create another object instead
                      rule: "(has(self.instanceName) ? self.instanceName : '') == (has(oldSelf.instanceName) ? oldSelf.instanceName : '')"
                required:
                - spec
                type: object
                x-kubernetes-validations:
                - message: a template has no clusterName; use the set's clusterSelector
                  rule: "!has(self.spec.clusterName)"
                - message: a template has no deletionPolicy; use the set's removalPolicy
                  rule: "!has(self.spec.deletionPolicy)"
            required:
            - clusterSelector
            - template
            type: object
          status:
            description: The state of an AddonSet.
            nullable: true
            properties:
              clusters:
                default: 0
                description: How many TargetClusters match the selector.
                format: int32
                minimum: 0.0
                type: integer
              completedRevision:
                description: >-
                  The last revision whose rollout completed. New clusters start with it, and a
                  rollback returns to it.
                type: string
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: One aspect of a resource's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that the condition is based on.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The type of the condition, such as Ready.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failed:
                description: |-
                  The clusters on which the revision has failed. One whose Addon has been put back to an earlier revision
                  is among them, and counts as updated. At most 100 are listed.
                items:
                  type: string
                type: array
              failedClusters:
                default: 0
                description: How many of the updated clusters have failed.
                format: int32
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              outdated:
                description: The clusters whose Addon still has to be created or updated, in rollout order.
                items:
                  type: string
                type: array
              readyClusters:
                default: 0
                description: How many of the updated clusters have an Addon that is Ready.
                format: int32
                minimum: 0.0
                type: integer
              reason:
                description: "Why the set is not Ready: the Ready condition's reason and message."
                type: string
              removal:
                description: The progress of the current uninstall.
                nullable: true
                properties:
                  approved:
                    description: >-
                      The type of the webhooks that have just succeeded, so that they are not called
                      again.
                    enum:
                    - initialize-rollout
                    - pre-batch-rollout
                    - post-batch-rollout
                    - finalize-rollout
                    type: string
                  approvedClusters:
                    description: The clusters that those webhooks were told of.
                    items:
                      type: string
                    type: array
                  batch:
                    default: 0
                    description: The index, from 0, of the batch that was started last.
                    format: int32
                    minimum: 0.0
                    type: integer
                  batches:
                    default: 0
                    description: The total number of batches, given the clusters that match now.
                    format: int32
                    minimum: 0.0
                    type: integer
                  healthySince:
                    description: When the current batch became healthy. Its soak time counts from then.
                    format: date-time
                    nullable: true
                    type: string
                  inherited:
                    description: |-
                      Those of moving and passed that had the change already, from an earlier revision. They must stay
                      healthy, but do not stand in for this revision's first batch.
                    items:
                      type: string
                    type: array
                  moving:
                    description: >-
                      The clusters of the current batch, and those of earlier batches that did not
                      become healthy.
                    items:
                      description: A cluster that was chosen for a batch.
                      properties:
                        appliedBefore:
                          description: |-
                            The applied revision of the cluster's Addon when the cluster was chosen. As long as the Addon still
                            reports that revision, nothing on the cluster has changed.
                          format: int64
                          nullable: true
                          type: integer
                        name:
                          description: The TargetCluster's name.
                          type: string
                        origin:
                          description: |-
                            The state of the cluster's Addon when the cluster was chosen. Absent: it did not exist. Completed: it
                            matched the set's completed revision. Earlier: it had missed that revision's rollout. Unset in any other
                            case.
                          enum:
                          - Absent
                          - Completed
                          - Earlier
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  passed:
                    description: The clusters that were healthy when their batch completed.
                    items:
                      type: string
                    type: array
                  revision:
                    description: The revision that is being rolled out. Empty for an uninstall.
                    type: string
                  rollingBack:
                    description: Whether it undoes a change that has failed.
                    type: boolean
                type: object
              revision:
                description: >-
                  The revision that is being rolled out. It identifies the template, the values
                  and the plugin.
                type: string
              rollout:
                description: The progress of the current rollout.
                nullable: true
                properties:
                  approved:
                    description: >-
                      The type of the webhooks that have just succeeded, so that they are not called
                      again.
                    enum:
                    - initialize-rollout
                    - pre-batch-rollout
                    - post-batch-rollout
                    - finalize-rollout
                    type: string
                  approvedClusters:
                    description: The clusters that those webhooks were told of.
                    items:
                      type: string
                    type: array
                  batch:
                    default: 0
                    description: The index, from 0, of the batch that was started last.
                    format: int32
                    minimum: 0.0
                    type: integer
                  batches:
                    default: 0
                    description: The total number of batches, given the clusters that match now.
                    format: int32
                    minimum: 0.0
                    type: integer
                  healthySince:
                    description: When the current batch became healthy. Its soak time counts from then.
                    format: date-time
                    nullable: true
                    type: string
                  inherited:
                    description: |-
                      Those of moving and passed that had the change already, from an earlier revision. They must stay
                      healthy, but do not stand in for this revision's first batch.
                    items:
                      type: string
                    type: array
                  moving:
                    description: >-
                      The clusters of the current batch, and those of earlier batches that did not
                      become healthy.
                    items:
                      description: A cluster that was chosen for a batch.
                      properties:
                        appliedBefore:
                          description: |-
                            The applied revision of the cluster's Addon when the cluster was chosen. As long as the Addon still
                            reports that revision, nothing on the cluster has changed.
                          format: int64
                          nullable: true
                          type: integer
                        name:
                          description: The TargetCluster's name.
                          type: string
                        origin:
                          description: |-
                            The state of the cluster's Addon when the cluster was chosen. Absent: it did not exist. Completed: it
                            matched the set's completed revision. Earlier: it had missed that revision's rollout. Unset in any other
                            case.
                          enum:
                          - Absent
                          - Completed
                          - Earlier
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  passed:
                    description: The clusters that were healthy when their batch completed.
                    items:
                      type: string
                    type: array
                  revision:
                    description: The revision that is being rolled out. Empty for an uninstall.
                    type: string
                  rollingBack:
                    description: Whether it undoes a change that has failed.
                    type: boolean
                type: object
              skipped:
                description: Clusters that need a change but are skipped for now. At most 100 are listed.
                items:
                  description: A cluster that the set skips.
                  properties:
                    name:
                      description: The TargetCluster's name.
                      type: string
                    reason:
                      description: |-
                        Why the cluster is skipped. Unreachable or Paused: the TargetCluster is in that state. Held: its Addon
                        has the davit.dev/hold annotation. Conflict: an Addon that the set does not own has the same name.
                        NoValues: something that its Addon is made from is missing or invalid.
                      enum:
                      - Unreachable
                      - Paused
                      - Held
                      - Conflict
                      - NoValues
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
              updatedClusters:
                default: 0
                description: >-
                  How many matching clusters have an Addon that is up to date with the set's
                  revision.
                format: int32
                minimum: 0.0
                type: integer
              version:
                description: The addon version of the completed revision.
                type: string
            type: object
        required:
        - spec
        title: AddonSet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: targetclusters.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: TargetCluster
    plural: targetclusters
    singular: targetcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Reachable")].status
      name: Reachable
      type: string
    - jsonPath: .status.conditions[?(@.type=="ResourcesUpToDate")].status
      name: Up-To-Date
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Kubernetes
      type: string
    - jsonPath: .spec.pause
      name: Paused
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster that Addons of this namespace can be installed on.
        properties:
          spec:
            description: How to reach the cluster, what is particular to it, and when it may be changed.
            properties:
              controlPlaneNamespace:
                description: |-
                  A namespace on the cluster where Davit runs. If set, the ResourcesUpToDate condition reports on the
                  workloads in that namespace instead of those of this cluster's Addons. A TargetCluster outside Davit's
                  namespace can name only its own namespace.
                maxLength: 63
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                type: string
              credentialCommand:
                description: |-
                  The name of a credential command in Davit's configuration. It is used instead of the kubeconfig's
                  user.
                type: string
              kubeconfigSecretRef:
                description: |-
                  A Secret in this namespace that holds a kubeconfig. The kubeconfig may not use an exec command, an
                  auth provider, a file path or a proxy.
                properties:
                  key:
                    description: |-
                      The key that holds the kubeconfig. Defaults to the first of value, value.yaml and kubeconfig that the
                      Secret has.
                    nullable: true
                    type: string
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                    type: string
                required:
                - name
                type: object
              pause:
                default: false
                description: If true, Davit makes no writes to the cluster.
                type: boolean
              proxy:
                description: |-
                  The name of a proxy in Davit's configuration, through which the cluster is reached. Without one, Davit
                  follows HTTPS_PROXY and NO_PROXY in its own environment.
                maxLength: 253
                type: string
              values:
                description: >-
                  Facts about the cluster, in any form. An AddonSet refers to them as
                  ${cluster.values.PATH}.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              windows:
                description: |-
                  When an upgrade may start on the cluster: while no Deny window is open, and, if there are Allow
                  windows, one of those is. First installs, repairs, rollbacks and rotated Secrets do not wait.
                items:
                  description: A period that recurs.
                  properties:
                    duration:
                      description: How long it stays open.
                      minLength: 2
                      pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                      type: string
                    kind:
                      description: Allow or Deny.
                      enum:
                      - Allow
                      - Deny
                      type: string
                    schedule:
                      description: When the window opens, in the five fields of cron, such as "0 2 * * 6".
                      maxLength: 256
                      minLength: 1
                      type: string
                    timeZone:
                      description: The time zone of the schedule, such as Europe/Berlin. The default is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - kind
                  - schedule
                  type: object
                maxItems: 32
                type: array
            required:
            - kubeconfigSecretRef
            type: object
          status:
            description: The state of a TargetCluster.
            nullable: true
            properties:
              clusterUid:
                description: >-
                  The UID of the cluster's kube-system namespace. It changes when the cluster is
                  recreated.
                type: string
              conditions:
                description: |-
                  Reachable says whether the API server responds. ResourcesUpToDate says whether the cluster's workloads
                  have rolled out.
                items:
                  description: One aspect of a resource's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that the condition is based on.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The type of the condition, such as Ready.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              hostVersion:
                description: The version of Davit that last computed the ResourcesUpToDate condition.
                type: string
              kubernetesVersion:
                description: The API server's version at the last contact.
                type: string
              lastContact:
                description: >-
                  When the cluster last responded. It is set only while the cluster is
                  unreachable.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: TargetCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadrollouts.davit.dev
spec:
  group: davit.dev
  names:
    categories:
    - davit
    kind: WorkloadRollout
    plural: workloadrollouts
    singular: workloadrollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.lastTargetRevision
      name: Revision
      type: string
    - jsonPath: .status.rolloutTargetSize
      name: Size
      type: integer
    - jsonPath: .status.upgradedReadyReplicas
      name: Upgraded
      type: integer
    - jsonPath: .status.batchProgress
      name: Batch
      type: string
    - jsonPath: .status.rollingState
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Moves a Deployment, StatefulSet or CloneSet of this namespace to a new
          revision, in batches.
        properties:
          spec:
            description: Which revision to run, and how to get there.
            properties:
              componentName:
                description: |-
                  The name that identifies the workload across its revisions. A StatefulSet or CloneSet is given this
                  name. Immutable.
                maxLength: 52
                minLength: 1
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                type: string
              deletionPolicy:
                description: |-
                  What happens to the workload when the WorkloadRollout is deleted. Orphan (the default): it is left
                  running. Delete: it is deleted too.
                enum:
                - Delete
                - Orphan
                type: string
              progressDeadline:
                description: >-
                  How long to wait for pods without progress before the rollout fails, 10m by
                  default.
                minLength: 2
                nullable: true
                pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                type: string
              rolloutPlan:
                default: {}
                description: "How the pods are moved to the new revision: the batches, and the checks between them."
                properties:
                  batchPartition:
                    description: The index, from 0, of the last batch that may run. By default all may.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  canaryMetric:
                    description: Not implemented. Setting this field is an error.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                    x-kubernetes-validations:
                    - message: it is not implemented; check metrics in a post-batch-rollout webhook instead
                      rule: "false"
                  numBatches:
                    description: |-
                      Splits the pods evenly into this many batches. If rolloutBatches is also set, this must equal its
                      length.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  paused:
                    description: >-
                      If true, the rollout pauses at the current batch, and edits of the workload are
                      not undone.
                    type: boolean
                  rolloutBatches:
                    description: >-
                      The batches, in order. With neither this nor numBatches, one batch moves all
                      pods.
                    items:
                      description: One batch of a WorkloadRollout.
                      properties:
                        batchRolloutWebhooks:
                          description: Webhooks of type pre-batch-rollout or post-batch-rollout.
                          items:
                            description: >-
                              An HTTP request that must succeed before the rollout continues. It is retried
                              until it does.
                            properties:
                              expectedStatus:
                                description: The HTTP status codes that count as success. If empty, 200 to 299.
                                items:
                                  format: int32
                                  maximum: 599.0
                                  minimum: 100.0
                                  type: integer
                                maxItems: 16
                                type: array
                              metadata:
                                additionalProperties:
                                  type: string
                                description: Key-value pairs that are sent in the request's body.
                                type: object
                              method:
                                description: POST (the default), GET or PUT.
                                enum:
                                - POST
                                - GET
                                - PUT
                                type: string
                              name:
                                description: Identifies the webhook in statuses and events, which never show its URL.
                                maxLength: 63
                                minLength: 1
                                type: string
                              timeout:
                                description: "How long to wait for the response: 10s by default, and at most 1m."
                                minLength: 2
                                nullable: true
                                pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                                type: string
                              type:
                                description: The point in the rollout at which the webhook is called.
                                enum:
                                - initialize-rollout
                                - pre-batch-rollout
                                - post-batch-rollout
                                - finalize-rollout
                                type: string
                              url:
                                description: >-
                                  An http or https URL. Davit's configuration must allow its host. Redirects are
                                  not followed.
                                maxLength: 2048
                                pattern: ^https?://
                                type: string
                            required:
                            - name
                            - type
                            - url
                            type: object
                          maxItems: 16
                          type: array
                        canaryMetric:
                          description: Not implemented. Setting this field is an error.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                          x-kubernetes-validations:
                          - message: it is not implemented; check metrics in a post-batch-rollout webhook instead
                            rule: "false"
                        instanceInterval:
                          description: Not implemented. Setting this field is an error.
                          type: integer
                          x-kubernetes-validations:
                          - message: >-
                              it is not implemented; use smaller batches and the workload's minReadySeconds
                              instead
                            rule: "false"
                        maxUnavailable:
                          description: >-
                            How many of the pods moved so far may be unready when the batch completes, 0 by
                            default.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^[0-9]{1,3}%$
                          x-kubernetes-int-or-string: true
                        podList:
                          description: Not implemented. Setting this field is an error.
                          items:
                            type: string
                          type: array
                          x-kubernetes-validations:
                          - message: it is not implemented; give replicas instead
                            rule: "false"
                        replicas:
                          description: |-
                            How many pods this batch moves to the new revision: a count, or a percentage of all pods, rounded up.
                            The last batch moves all that remain, so it may omit this field.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^[0-9]{1,3}%$
                          x-kubernetes-int-or-string: true
                      type: object
                    maxItems: 100
                    type: array
                  rolloutStrategy:
                    description: |-
                      Applies to Deployments only. IncreaseFirst (the default): each batch adds new pods, then removes old
                      ones. DecreaseFirst: it removes old pods first.
                    enum:
                    - IncreaseFirst
                    - DecreaseFirst
                    type: string
                  rolloutWebhooks:
                    description: |-
                      Webhooks of any type. Those of type pre-batch-rollout and post-batch-rollout are called for every
                      batch, before the batch's own webhooks.
                    items:
                      description: >-
                        An HTTP request that must succeed before the rollout continues. It is retried
                        until it does.
                      properties:
                        expectedStatus:
                          description: The HTTP status codes that count as success. If empty, 200 to 299.
                          items:
                            format: int32
                            maximum: 599.0
                            minimum: 100.0
                            type: integer
                          maxItems: 16
                          type: array
                        metadata:
                          additionalProperties:
                            type: string
                          description: Key-value pairs that are sent in the request's body.
                          type: object
                        method:
                          description: POST (the default), GET or PUT.
                          enum:
                          - POST
                          - GET
                          - PUT
                          type: string
                        name:
                          description: Identifies the webhook in statuses and events, which never show its URL.
                          maxLength: 63
                          minLength: 1
                          type: string
                        timeout:
                          description: "How long to wait for the response: 10s by default, and at most 1m."
                          minLength: 2
                          nullable: true
                          pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$
                          type: string
                        type:
                          description: The point in the rollout at which the webhook is called.
                          enum:
                          - initialize-rollout
                          - pre-batch-rollout
                          - post-batch-rollout
                          - finalize-rollout
                          type: string
                        url:
                          description: >-
                            An http or https URL. Davit's configuration must allow its host. Redirects are
                            not followed.
                          maxLength: 2048
                          pattern: ^https?://
                          type: string
                      required:
                      - name
                      - type
                      - url
                      type: object
                    maxItems: 16
                    type: array
                  targetSize:
                    description: |-
                      The number of pods at the end of the rollout. Defaults to the replicas in spec.workload, or else to
                      the current number.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              sourceRevisionName:
                description: |-
                  The name of a revision that is already running and that Davit does not manage. A Deployment with this
                  name is adopted, scaled down and deleted.
                maxLength: 63
                pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                type: string
              targetRevisionName:
                description: |-
                  A ControllerRevision in this namespace that holds the workload, either directly or inside a KubeVela
                  Component. A Deployment is named after the revision. Set either this or workload.
                maxLength: 63
                pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                type: string
              workload:
                description: |-
                  The manifest of the Deployment, StatefulSet or CloneSet. Davit then creates the ControllerRevisions
                  for it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - componentName
            type: object
            x-kubernetes-validations:
            - message: componentName is immutable; create another WorkloadRollout instead
              rule: self.componentName == oldSelf.componentName
          status:
            default:
              observedGeneration: -1
            description: The state of a WorkloadRollout.
            nullable: true
            properties:
              LastSourceRevision:
                description: The revision that is being replaced; empty if the workload is only scaled.
                type: string
              adopting:
                description: |-
                  Whether it has adopted a workload for an Addon, and has not succeeded since. While this is true, deleting
                  the WorkloadRollout deletes no workload.
                type: boolean
              attempt:
                description: The plan that was computed when the spec was verified, and its progress.
                nullable: true
                properties:
                  approved:
                    description: Whether the initialize-rollout webhooks have succeeded.
                    type: boolean
                  batches:
                    description: The batches, resolved to numbers of pods.
                    items:
                      description: The state to reach by the end of one batch.
                      properties:
                        maxUnavailable:
                          description: How many of those pods may be unready.
                          format: int32
                          minimum: 0.0
                          type: integer
                        replicas:
                          description: The number of pods of the target revision at the end of the batch.
                          format: int32
                          minimum: 0.0
                          type: integer
                      required:
                      - maxUnavailable
                      - replicas
                      type: object
                    type: array
                  defaultBatch:
                    description: Whether a single default batch is used instead of the batches in the spec.
                    type: boolean
                  destination:
                    description: A hash of the target revision and the target size in the spec.
                    type: string
                  failedAt:
                    description: |-
                      A hash of the generation and the davit.dev/retry annotation at the time of the failure. The rollout is
                      retried when either changes.
                    type: string
                  failure:
                    description: Why the attempt failed.
                    nullable: true
                    properties:
                      message:
                        description: A human-readable explanation.
                        type: string
                      reason:
                        description: A machine-readable reason, in UpperCamelCase.
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  lastProgress:
                    description: >-
                      When the current wait for pods began, or last made progress. progressDeadline
                      counts from then.
                    format: date-time
                    nullable: true
                    type: string
                  method:
                    description: |-
                      How pods are replaced. Pair: the new Deployment is scaled up while the old ones are scaled down.
                      InPlace: the workload's partition is lowered. Scale: only the number of pods changes.
                    enum:
                    - Pair
                    - InPlace
                    - Scale
                    type: string
                  mostReady:
                    default: 0
                    description: The highest number of ready pods seen during the current wait.
                    format: int32
                    minimum: 0.0
                    type: integer
                  route:
                    description: A hash of the strategy and the batch sizes in the spec.
                    type: string
                required:
                - batches
                - destination
                - method
                - route
                type: object
              batchProgress:
                default: none
                description: |-
                  The current batch for display, counted from 1, and the number of batches, such as 2/3. It is none
                  before the first batch and after success.
                type: string
              batchRollingState:
                default: batchInitializing
                description: The state of the current batch.
                enum:
                - batchInitializing
                - batchInRolling
                - batchVerifying
                - batchFinalizing
                - batchReady
                type: string
              conditions:
                description: |-
                  Ready, Reconciling and Stalled. BatchPaused, RolloutSucceed and RolloutFailed are present only while
                  they are True.
                items:
                  description: One aspect of a resource's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that the condition is based on.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The type of the condition, such as Ready.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              currentBatch:
                default: 0
                description: The index of the current batch, from 0.
                format: int32
                minimum: 0.0
                type: integer
              lastAppliedPodTemplateIdentifier:
                description: The value of targetGeneration, set once the rollout has succeeded.
                type: string
              lastRoute:
                description: >-
                  Between two attempts, the route of the last one. Batches that it accepted are
                  not checked again.
                type: string
              lastTargetRevision:
                description: The revision that is being rolled out.
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes; -1 until Davit has seen the object.
                format: int64
                type: integer
              rollingState:
                default: locatingTargetApp
                description: The state of the rollout as a whole.
                enum:
                - locatingTargetApp
                - verifyingSpec
                - initializing
                - rollingInBatches
                - finalising
                - rolloutSucceed
                - rolloutFailing
                - rolloutFailed
                - rolloutAbandoning
                - RolloutDeletingState
                type: string
              rolloutOriginalSize:
                default: 0
                description: The number of pods at the start of the rollout.
                format: int32
                minimum: 0.0
                type: integer
              rolloutTargetSize:
                default: -1
                description: The number of pods at the end of the rollout; -1 until the spec is verified.
                format: int64
                type: integer
              targetGeneration:
                description: A hash of the target revision's workload.
                type: string
              unfinishedSize:
                description: |-
                  The target size of a rollout that has not succeeded. The next rollout inherits it, because in the
                  middle of a batch the number of pods differs from the intended size.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              upgradedReadyReplicas:
                default: 0
                description: How many pods of the target revision are ready.
                format: int32
                minimum: 0.0
                type: integer
              upgradedReplicas:
                default: 0
                description: >-
                  The number of pods that the target revision should have after the batch that
                  was started last.
                format: int32
                minimum: 0.0
                type: integer
              workloadKind:
                description: The kind of the workloads that this WorkloadRollout manages.
                enum:
                - Deployment
                - StatefulSet
                - CloneSet
                type: string
            type: object
        required:
        - spec
        title: WorkloadRollout
        type: object
    served: true
    storage: true
    subresources:
      status: {}
