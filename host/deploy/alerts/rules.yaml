groups:
  - name: davit
    rules:
      - alert: DavitHasNoLeader
        expr: absent(davit_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Davit host is leading, so no addon is repaired or upgraded.
          description: Check the host's pods, their logs and the Lease in their namespace.
      - alert: DavitAddonFailed
        expr: sum(davit_addons{phase="Failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Addons in the phase Failed: {{ $value }}."
          description: Run `kubectl get addons -A` for the reasons.
      - alert: DavitAddonPending
        expr: sum(davit_addons{phase="Pending"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Addons that have not begun to install: {{ $value }}."
          description: They lack a plugin, a cluster, a dependency or valid input. Run `kubectl get addons -A`.
      - alert: DavitClusterUnreachable
        expr: davit_cluster_reachable == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The TargetCluster {{ $labels.cluster_namespace }}/{{ $labels.cluster }} does not answer.
          description: Its Reachable condition gives the cause. Its addons are neither repaired nor judged.
      - alert: DavitReconcilesFailing
        expr: sum by (reconciler) (rate(davit_reconciles_total{result=~"error|panic"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reconciles of {{ $labels.reconciler }} keep failing.
          description: The host cannot read or write its own cluster. Its log gives the cause.
      - alert: DavitQueueBacklog
        expr: sum by (reconciler) (davit_queue_depth) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The queue for {{ $labels.reconciler }} does not drain.
          description: Look for a slow cluster, or share the fleet among hosts with --worker-name.
      # A failed call is not retried, so its counter may appear at 1 and never rise. Alert on a new series too.
      - alert: DavitPluginFailing
        expr: >-
          sum by (plugin) (davit_plugin_calls_total{outcome=~"trap|timeout|bad_result"})
          unless
          sum by (plugin) (davit_plugin_calls_total{outcome=~"trap|timeout|bad_result"})
          <= sum by (plugin) (davit_plugin_calls_total{outcome=~"trap|timeout|bad_result"} offset 30m)
        labels: {severity: warning}
        annotations:
          summary: The plugin {{ $labels.plugin }} crashed, ran out of time or gave a bad result.
          description: Its Addons hold new input, and their status gives the cause.
      - alert: DavitPluginRefused
        expr: >-
          sum(davit_plugin_loads_total{outcome="refused"})
          unless
          sum(davit_plugin_loads_total{outcome="refused"})
          <= sum(davit_plugin_loads_total{outcome="refused"} offset 30m)
        labels: {severity: warning}
        annotations:
          summary: A plugin could not be loaded.
          description: Run `kubectl get addonplugins -o yaml`, and read status.refused.
      - alert: DavitRepairsKeepRecurring
        expr: sum(increase(davit_drift_repairs_total[15m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing objects that Davit manages.
          description: Repaired events name them. Stop the other writer, or list its fields in spec.ignoreFields.
