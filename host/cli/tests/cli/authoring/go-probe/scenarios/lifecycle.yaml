scenario: Every function of the contract crosses the sandbox
given:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {peer: "yes"}}, data: {suffix: "!"}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {peer: "no"}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: log}, data: {last: nothing}}
  - {apiVersion: v1, kind: Secret, metadata: {name: east}, stringData: {value: unused}}
  - {apiVersion: davit.dev/v1alpha1, kind: TargetCluster, metadata: {name: east, labels: {a: b, c: d}}, spec: {kubeconfigSecretRef: {name: east}}}
steps:
  - install: {clusterName: east, adopt: true, values: {mode: wrap}}
  - expect:
      phase: Running
      status:
        versions: {$contains: {name: davit-system/state, version: Healthy}}
        relatedObjects: {$contains: {name: a}}
      objects:
        ConfigMap/hook: {}
        ConfigMap/state: {metadata.uid: {$remember: state}}
        ConfigMap/log: {data.last: adopted log from "" true}
        ConfigMap/facts:
          data:
            addon: davit-system/probe v1
            revision: 1 false
            cluster: east map[a:b c:d] v1.34.3
            apis: true false true
            peers: a!
            metadata: a a
            one: a! true
            wrapped: {$contains: mirror.example/}
            password: {$remember: password}

  - change: {version: v2}
  - expect:
      version: v2
      absent: [ConfigMap/scratch]
      objects:
        ConfigMap/facts: {data: {revision: 2 true, password: {$same: password}}}
        ConfigMap/state: {metadata.uid: {$differs: state}}

  - pods: stuck
  - change: {version: job}
  - expect:
      objects:
        Job/migrate: {}
        ConfigMap/log: {data.last: {$contains: adopted}}
  - pods: ready
  - expect:
      version: job
      objects:
        ConfigMap/log: {data.last: "from v2 map[frozen:false mode:wrap]"}

  - change: {values: {frozen: true}}
  - expect: {conditions: {Upgradeable: true}}
  - wait: 61s
  - expect: {conditions: {Upgradeable: {status: false, message: as asked}}}

  - change: {values: {frozen: false}}
  - change: {version: sick}
  - wait: 10m
  - expect: {phase: Failed, reason: feeling sick}
