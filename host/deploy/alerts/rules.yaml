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
      # These four rules look back two minutes and drop the pod's labels, so that a failover does not restart them.
      - alert: DavitAddonStalled
        expr: max by (addon_namespace, addon, cluster, set, reason) (max_over_time(davit_addon_stalled[2m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The Addon {{ $labels.addon_namespace }}/{{ $labels.addon }} is stalled: {{ $labels.reason }}."
          description: Run `davit status {{ $labels.addon_namespace }}/{{ $labels.addon }}` for the cause.
      - alert: DavitAddonSetHalted
        expr: max by (set_namespace, set, reason) (max_over_time(davit_addon_set_halted[2m])) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The AddonSet {{ $labels.set_namespace }}/{{ $labels.set }} has halted: {{ $labels.reason }}."
          description: Run `davit status addonset/{{ $labels.set_namespace }}/{{ $labels.set }}` for the cause.
      - alert: DavitRolloutStuck
        expr: |
          # The set is not Ready.
          max by (set_namespace, set) (max_over_time(davit_addon_set_ready[2m])) == 0
          # Neither it nor one of its Addons has stopped, which has an alert of its own.
          unless on (set_namespace, set) max_over_time(davit_addon_set_halted[2m])
          unless on (set_namespace, set) max_over_time(davit_addon_set_stalled[2m]) == 1
          # It neither waits on purpose nor makes progress.
          unless on (set_namespace, set) max_over_time(davit_addon_set_waiting[2m])
          unless on (set_namespace, set) increase(davit_addon_set_progress_total[5m]) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The AddonSet {{ $labels.set_namespace }}/{{ $labels.set }} has made no progress for an hour.
          description: Run `davit status addonset/{{ $labels.set_namespace }}/{{ $labels.set }}` to see what it waits for.
      - alert: DavitWebhookNotApproving
        expr: |
          max by (set_namespace, set) (max_over_time(davit_addon_set_waiting{reason="WebhookFailed"}[2m]))
          unless on (set_namespace, set) increase(davit_addon_set_progress_total[5m]) > 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: The AddonSet {{ $labels.set_namespace }}/{{ $labels.set }} has waited a day for a webhook.
          description: Run `davit status addonset/{{ $labels.set_namespace }}/{{ $labels.set }}` for the webhook's answer.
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
