scenario: It is healthy only while its Service has a ready endpoint
steps:
  - install: {}
  - expect:
      phase: Checking
      reason: no ready endpoints
      objects:
        Deployment/coredns: {status.readyReplicas: 2}

  - create:
      - apiVersion: discovery.k8s.io/v1
        kind: EndpointSlice
        metadata: {name: kube-dns-1, labels: {kubernetes.io/service-name: kube-dns}}
        addressType: IPv4
        endpoints: [{addresses: [10.244.0.2], conditions: {ready: true}}]
  - expect:
      phase: Running
      conditions: {Ready: true, Available: true}
      status:
        versions: {$contains: {name: coredns, version: 1.12.1}}

  - edit: {EndpointSlice/kube-dns-1: {"endpoints[0].conditions.ready": false}}
  - expect: {conditions: {Ready: false, Available: false, Degraded: false}}
  - wait: 3m
  - expect: {conditions: {Degraded: {status: true, message: no ready endpoints}}}

  - edit: {EndpointSlice/kube-dns-1: {"endpoints[0].conditions.ready": true}}
  - expect: {conditions: {Ready: true, Degraded: false}}
