scenario: The user's Corefile is not repaired, and outlives the Addon
steps:
  - install: {}
  - edit: {ConfigMap/coredns: {data.Corefile: &edited "# Ours\n.:53 {\n  health\n  ready\n}\n"}}
  - uninstall
  - expect: {phase: Gone, absent: [Deployment/coredns, Service/kube-dns]}

  - install: {}
  - expect:
      objects:
        ConfigMap/coredns: {data.Corefile: *edited}
        Deployment/coredns: {}
