scenario: It follows the cluster's version once the Corefile can be migrated
kubernetes: v1.33.5
given:
  - {apiVersion: v1, kind: Service, metadata: {name: kubernetes, namespace: default}, spec: {clusterIP: 10.96.0.1, ports: [{port: 443}]}}
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: kube-dns-1, labels: {kubernetes.io/service-name: kube-dns}}
    addressType: IPv4
    endpoints: [{addresses: [10.244.0.2], conditions: {ready: true}}]
steps:
  - install: {}
  - edit: {ConfigMap/coredns: {data.Corefile: ".:53 {\n  k8s_gateway example.org\n}\n"}}
  - cluster: {kubernetes: v1.34.3}
  - expect:
      conditions: {Stalled: {status: true, message: does not know the plugin k8s_gateway}}
      objects:
        Service/kube-dns: {spec.clusterIP: 10.96.0.10}
        ConfigMap/coredns: {data.Corefile: {$contains: k8s_gateway}}
        Deployment/coredns: {"spec.template.spec.containers[0].image": "registry.k8s.io/coredns/coredns:v1.12.0"}

  - edit:
      ConfigMap/coredns:
        data.Corefile: &outdated ".:53 {\n  health\n  ready\n  kubernetes {\n    endpoint https://a https://b\n  }\n}\n"
  - expect:
      conditions: {Ready: true}
      objects:
        ConfigMap/coredns:
          data: {Corefile-before-1.12.1: *outdated, Corefile: {$contains: "endpoint https://a\n"}}
        Deployment/coredns: {"spec.template.spec.containers[0].image": {$contains: ":v1.12.1"}}
