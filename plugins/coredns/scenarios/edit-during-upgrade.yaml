scenario: A migration that was planned before the user's edit does not overwrite it
given:
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: kube-dns-1, labels: {kubernetes.io/service-name: kube-dns}}
    addressType: IPv4
    endpoints: [{addresses: [10.244.0.2], conditions: {ready: true}}]
steps:
  - install: {values: {corednsVersion: 1.12.0}}
  - edit: {ConfigMap/coredns: {data.Corefile: ".:53 {\n  health\n  ready\n  kubernetes {\n    endpoint https://a https://b\n  }\n}\n"}}
  - refuse: {object: ConfigMap/coredns, times: always}
  - change: {values: {corednsVersion: 1.12.1}}
  - edit: {ConfigMap/coredns: {data.Corefile: &edited ".:53 {\n  health\n  ready\n  forward . 10.0.0.53\n}\n"}}
  - refuse: {object: ConfigMap/coredns, times: 0}
  - wait: 10s
  - expect:
      reason: operation 1 of its JSON patch
      objects:
        ConfigMap/coredns: {data.Corefile: *edited}
        Deployment/coredns: {"spec.template.spec.containers[0].image": {$contains: ":v1.12.0"}}
