scenario: The user's Corefile outlives upgrades and the Addon, and changes only where it must
given:
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: kube-dns-1, labels: {kubernetes.io/service-name: kube-dns}}
    addressType: IPv4
    endpoints: [{addresses: [10.244.0.2], conditions: {ready: true}}]
steps:
  - install: {values: {corednsVersion: 1.11.3}}
  - edit:
      ConfigMap/coredns:
        data.Corefile: &commented |
          # Our own zone
          corp.example:53 {
            forward . 10.0.0.53
          }
  - change: {values: {corednsVersion: 1.12.0}}
  - expect:
      conditions: {Ready: true}
      objects:
        ConfigMap/coredns: {data.Corefile: *commented}
        Deployment/coredns: {"spec.template.spec.containers[0].image": {$contains: ":v1.12.0"}}

  - edit:
      ConfigMap/coredns:
        data.Corefile: &outdated |
          .:53 {
            kubernetes cluster.local {
              endpoint https://first https://second
            }
          }
  - change: {values: {corednsVersion: 1.12.1}}
  - expect:
      conditions: {Ready: true}
      objects:
        ConfigMap/coredns:
          data:
            Corefile-before-1.12.1: *outdated
            Corefile: &migrated |
              .:53 {
                  kubernetes cluster.local {
                      endpoint https://first
                  }
              }

  - uninstall
  - expect: {phase: Gone, absent: [Deployment/coredns, Service/kube-dns]}
  - install: {}
  - expect:
      phase: Running
      objects:
        ConfigMap/coredns: {data.Corefile: *migrated}
