scenario: The new version starts only once its database has been migrated
steps:
  - install: {version: 1.0.0, values: {workers: 3}}
  - expect:
      phase: Running
      objects:
        Deployment/managed-shop-worker:
          spec.replicas: 3
          spec.template.spec.automountServiceAccountToken: false

  - pods: {are: stuck, image: shop-migrate}
  - change: {version: 2.0.0}
  - expect:
      version: 1.0.0
      objects:
        Job/managed-shop-migrate: {"spec.template.spec.containers[0].args": [--from, 1.0.0]}
        Deployment/managed-shop-api: {"spec.template.spec.containers[0].image": {$contains: ":1.0.0"}}

  - pods: ready
  - expect:
      phase: Running
      version: 2.0.0
      objects:
        Deployment/managed-shop-api: {"spec.template.spec.containers[0].image": {$contains: ":2.0.0"}}
