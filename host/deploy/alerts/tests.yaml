# For `promtool test rules`. Each case lists every alert that fires, so it also shows that no other does.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a settled fleet with a standby, a failover and old failures is silent
    interval: 1m
    input_series:
      - {series: 'davit_leader{pod="a"}', values: 1x58 0x60}
      - {series: 'davit_leader{pod="b"}', values: 0x60 1x58}
      - {series: 'davit_addons{phase="Running"}', values: 9x120}
      - {series: 'davit_addons{phase="Failed"}', values: 0x120}
      - {series: 'davit_cluster_reachable{cluster="edge"}', values: 1x58 0x3 1x58}
      - {series: 'davit_queue_depth{reconciler="Addon"}', values: 0x55 50x8 0x55}
      - {series: 'davit_reconciles_total{reconciler="Addon",result="ok"}', values: 0+1x120}
      - {series: 'davit_plugin_calls_total{plugin="tapp",outcome="trap"}', values: 2x120}
      - {series: 'davit_plugin_loads_total{outcome="refused"}', values: 1x120}
      - {series: davit_drift_repairs_total, values: 0x50 1x70}
    promql_expr_test:
      - {eval_time: 62m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 115m, expr: *firing, exp_samples: []}

  - name: a host that is not scraped at all has no leader
    interval: 1m
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples: [{labels: '{alertname="DavitHasNoLeader"}', value: 1}]

  - name: each lasting fault fires its alert
    interval: 1m
    input_series:
      - {series: davit_leader, values: 0x90}
      - {series: 'davit_addons{phase="Failed"}', values: 1x90}
      - {series: 'davit_addons{phase="Pending"}', values: 1x90}
      - {series: 'davit_cluster_reachable{cluster="edge"}', values: 0x90}
      - {series: 'davit_queue_depth{reconciler="Addon"}', values: 5x90}
      - {series: 'davit_reconciles_total{reconciler="Addon",result="error"}', values: 0+1x90}
      - {series: 'davit_plugin_calls_total{plugin="again",outcome="timeout"}', values: 1x70 2x20}
      - {series: 'davit_plugin_calls_total{plugin="once",outcome="trap"}', values: _x70 1x20}
      - {series: 'davit_plugin_loads_total{outcome="refused"}', values: _x70 1x20}
      - {series: davit_drift_repairs_total, values: 0+1x90}
    promql_expr_test:
      - eval_time: 80m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DavitHasNoLeader"}', value: 1}
          - {labels: '{alertname="DavitAddonFailed"}', value: 1}
          - {labels: '{alertname="DavitAddonPending"}', value: 1}
          - {labels: '{alertname="DavitClusterUnreachable"}', value: 1}
          - {labels: '{alertname="DavitReconcilesFailing"}', value: 1}
          - {labels: '{alertname="DavitQueueBacklog"}', value: 1}
          - {labels: '{alertname="DavitPluginFailing"}', value: 2}
          - {labels: '{alertname="DavitPluginRefused"}', value: 1}
          - {labels: '{alertname="DavitRepairsKeepRecurring"}', value: 1}

  - name: a stalled Addon and its halted set are named, through a failover, until their series go
    interval: 1m
    input_series:
      - {series: davit_leader, values: 1x90}
      - {series: 'davit_addon_stalled{addon_namespace="ops",addon="dns-edge",cluster="edge",set="dns",reason="RolledBack",pod="a"}', values: 1x19 stale}
      - {series: 'davit_addon_set_halted{set_namespace="ops",set="dns",reason="ClustersFailed",pod="a"}', values: 1x19 stale}
      - {series: 'davit_addon_stalled{addon_namespace="ops",addon="dns-edge",cluster="edge",set="dns",reason="RolledBack",pod="b"}', values: _x21 1x55 stale}
      - {series: 'davit_addon_set_halted{set_namespace="ops",set="dns",reason="ClustersFailed",pod="b"}', values: _x21 1x55 stale}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="dns",reason="ClustersFailed"}', values: 0x76 stale}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 22m, expr: *firing, exp_samples: &stalled_and_halted [
          {labels: '{alertname="DavitAddonStalled"}', value: 1}, {labels: '{alertname="DavitAddonSetHalted"}', value: 1}]}
      - {eval_time: 75m, expr: *firing, exp_samples: *stalled_and_halted}
      - {eval_time: 80m, expr: *firing, exp_samples: []}
    alert_rule_test:
      - eval_time: 11m
        alertname: DavitAddonStalled
        exp_alerts:
          - exp_labels: {severity: warning, addon_namespace: ops, addon: dns-edge, cluster: edge, set: dns, reason: RolledBack}
            exp_annotations:
              summary: "The Addon ops/dns-edge is stalled: RolledBack."
              description: Run `davit status ops/dns-edge` for the cause.
      - eval_time: 6m
        alertname: DavitAddonSetHalted
        exp_alerts:
          - exp_labels: {severity: critical, set_namespace: ops, set: dns, reason: ClustersFailed}
            exp_annotations:
              summary: "The AddonSet ops/dns has halted: ClustersFailed."
              description: Run `davit status addonset/ops/dns` for the cause.

  - name: a set pages if something has halted, whatever its conditions say, and is then not stuck
    interval: 1m
    input_series:
      - {series: davit_leader, values: 1x90}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="lost",reason="ClustersLost"}', values: 0x90}
      - {series: 'davit_addon_set_stalled{set_namespace="ops",set="lost",reason="ClustersLost"}', values: 0x90}
      - {series: 'davit_addon_set_halted{set_namespace="ops",set="lost",reason="ClustersLost"}', values: 1x90}
      # Its rollout is paused, and its uninstall has halted.
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="hidden",reason="Paused"}', values: 0x90}
      - {series: 'davit_addon_set_halted{set_namespace="ops",set="hidden",reason="ClustersFailed"}', values: 1x90}
      # One Addon is Stalled, with no rollout under way.
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="idle",reason="ClustersFailed"}', values: 0x90}
      - {series: 'davit_addon_set_stalled{set_namespace="ops",set="idle",reason="ClustersFailed"}', values: 1x90}
      - {series: 'davit_addon_stalled{addon_namespace="ops",set="idle"}', values: 1x90}
    promql_expr_test:
      - eval_time: 85m
        expr: &firing_by_set count by (alertname, set) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="DavitAddonSetHalted",set="lost"}', value: 1}
          - {labels: '{alertname="DavitAddonSetHalted",set="hidden"}', value: 1}
          - {labels: '{alertname="DavitAddonStalled",set="idle"}', value: 1}

  - name: a rollout that moves, or that waits on purpose, is not stuck
    interval: 1m
    input_series:
      - {series: davit_leader, values: 1x90}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="done",reason="AsExpected"}', values: 1x90}
      - {series: 'davit_addon_set_stalled{set_namespace="ops",set="done",reason="AsExpected"}', values: 0x90}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="approval",reason="WebhookFailed"}', values: 0x90}
      - {series: 'davit_addon_set_waiting{set_namespace="ops",set="approval",reason="WebhookFailed"}', values: 1x90}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="slow",reason="Progressing"}', values: 0x90}
      - {series: 'davit_addon_set_progress_total{set_namespace="ops",set="slow"}', values: 1x39 2x39 3x10}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="addon-waits",reason="Progressing"}', values: 0x90}
      - {series: 'davit_addon_set_waiting{set_namespace="ops",set="addon-waits",reason="WindowClosed"}', values: 1x90}
      # The hour counts from the end of a soak.
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="soaked",reason="Soaking"}', values: 0x69 stale}
      - {series: 'davit_addon_set_waiting{set_namespace="ops",set="soaked",reason="Soaking"}', values: 1x69 stale}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="soaked",reason="Progressing"}', values: _x70 0x20}
    promql_expr_test:
      - {eval_time: 68m, expr: *firing, exp_samples: []}
      - {eval_time: 85m, expr: *firing, exp_samples: []}

  - name: a rollout that makes no progress for an hour is stuck
    interval: 1m
    input_series:
      - {series: davit_leader, values: 1x90}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="failover",reason="Progressing",pod="a"}', values: 0x29 stale}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="failover",reason="Progressing",pod="b"}', values: _x31 0x59}
      - {series: 'davit_addon_set_progress_total{set_namespace="ops",set="failover",pod="a"}', values: 2x29 stale}
      - {series: 'davit_addon_set_progress_total{set_namespace="ops",set="failover",pod="b"}', values: _x31 0x59}
      - {series: 'davit_addon_set_waiting{set_namespace="other",set="failover",reason="WindowClosed"}', values: 1x90}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="reasons",reason="Progressing"}', values: 0x29 stale}
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="reasons",reason="PluginMissing"}', values: _x30 0x60}
      # A cluster drops out and returns, and the host restarts.
      - {series: 'davit_addon_set_ready{set_namespace="ops",set="blips",reason="Progressing"}', values: 0x90}
      - {series: 'davit_addon_set_clusters{set_namespace="ops",set="blips",state="ready"}', values: 9x19 8x2 9x19 8x2 9x44}
      - {series: 'davit_addon_set_progress_total{set_namespace="ops",set="blips"}', values: 4x49 0x40}
    promql_expr_test:
      - {eval_time: 55m, expr: *firing, exp_samples: []}
      - eval_time: 65m
        expr: *firing_by_set
        exp_samples:
          - {labels: '{alertname="DavitRolloutStuck",set="failover"}', value: 1}
          - {labels: '{alertname="DavitRolloutStuck",set="reasons"}', value: 1}
          - {labels: '{alertname="DavitRolloutStuck",set="blips"}', value: 1}

  - name: a webhook gets a day for each approval
    interval: 1m
    input_series:
      - {series: davit_leader, values: 1x1450}
      - {series: 'davit_addon_set_waiting{set_namespace="ops",set="refused",reason="WebhookFailed"}', values: 1x1450}
      - {series: 'davit_addon_set_progress_total{set_namespace="ops",set="refused"}', values: 1x1450}
      - {series: 'davit_addon_set_waiting{set_namespace="ops",set="approved",reason="WebhookFailed"}', values: 1x1450}
      - {series: 'davit_addon_set_progress_total{set_namespace="ops",set="approved"}', values: 1x700 2x749}
      - {series: 'davit_addon_set_waiting{set_namespace="ops",set="paused",reason="Paused"}', values: 1x1450}
    promql_expr_test:
      - {eval_time: 23h55m, expr: *firing, exp_samples: []}
      - eval_time: 24h5m
        expr: *firing_by_set
        exp_samples:
          - {labels: '{alertname="DavitWebhookNotApproving",set="refused"}', value: 1}
