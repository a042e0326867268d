scenario: It adopts an old CoreDNS once its Corefile can be migrated, and writes nothing before
given:
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: kube-dns-1, labels: {kubernetes.io/service-name: kube-dns}}
    addressType: IPv4
    endpoints: [{addresses: [10.244.0.2], conditions: {ready: true}}]
  - apiVersion: v1
    kind: Service
    metadata: {name: kube-dns}
    spec: {clusterIP: 10.96.0.53, selector: {k8s-app: kube-dns}, ports: [{name: dns, port: 53, protocol: UDP}]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: coredns}
    spec:
      selector: {matchLabels: {k8s-app: kube-dns}}
      template:
        metadata: {labels: {k8s-app: kube-dns}}
        spec: {containers: [{name: coredns, image: "k8s.gcr.io/coredns:1.3.1"}]}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: coredns}
    data: {Corefile: &unknown ".:53 {\n  federation cluster.local\n}\n"}
steps:
  - install: {adopt: true}
  - annotate: {davit.dev/force: auto}
  - expect:
      conditions: {Stalled: {status: true, message: does not know the plugin federation}}
      installed: []
      objects:
        ConfigMap/coredns: {data.Corefile: *unknown, metadata.labels: null}
        Deployment/coredns: {"spec.template.spec.containers[0].image": "k8s.gcr.io/coredns:1.3.1"}

  - edit:
      ConfigMap/coredns:
        data.Corefile: &old |
          .:53 {
            health
            kubernetes cluster.local {
              upstream
            }
            proxy . 10.0.0.53
          }
  - expect:
      phase: Running
      objects:
        Service/kube-dns: {spec.clusterIP: 10.96.0.53}
        Deployment/coredns: {"spec.template.spec.containers[0].image": {$contains: ":v1.12.1"}}
        ConfigMap/coredns:
          data:
            Corefile-before-1.12.1: *old
            Corefile: |
              .:53 {
                  health {
                      lameduck 5s
                  }
                  kubernetes cluster.local
                  forward . 10.0.0.53 {
                      max_concurrent 1000
                  }
                  ready
              }
