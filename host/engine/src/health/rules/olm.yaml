# From the Operator Framework's api/pkg/operators/v1alpha1.

- groups: [operators.coreos.com]
  kinds: [Subscription]
  cases:
  - is: Degraded
    when: conditions.InstallPlanMissing.status == 'True'
    because: conditions.InstallPlanMissing.text
  - is: Degraded
    when: >-
      status.?state.orValue('') == 'UpgradeFailed'
        || ['CatalogSourcesUnhealthy', 'ResolutionFailed', 'BundleUnpackFailed', 'InstallPlanFailed']
             .exists(name, conditions[name].status == 'True')
  # Manual approval is how a version is pinned, so an upgrade may wait for it for ever.
  - is: Healthy
    when: >-
      status.installedCSV != '' && conditions.InstallPlanPending.status == 'True'
        && conditions.InstallPlanPending.reason == 'RequiresApproval'
    because: "status.installedCSV + ' is installed, and an upgrade awaits approval'"
  - is: Progressing
    when: conditions.InstallPlanPending.status == 'True'
    because: conditions.InstallPlanPending.text
  - is: Healthy
    when: status.state == 'AtLatestKnown'
    because: "status.installedCSV + ' is installed'"
  - is: Progressing

- groups: [operators.coreos.com]
  kinds: [ClusterServiceVersion, InstallPlan]
  cases:
  - is: Healthy
    when: status.phase in ['Succeeded', 'Complete']
  - is: Degraded
    when: status.phase == 'Failed'
  - is: Progressing

# The connection is in TRANSIENT_FAILURE also while the catalog's pod starts.
- groups: [operators.coreos.com]
  kinds: [CatalogSource]
  cases:
  - is: Healthy
    when: status.connectionState.lastObservedState == 'READY'
  - is: Progressing
    because: "'its connection is ' + status.connectionState.lastObservedState"
