scenario: A shop that takes orders with no worker is degraded after two minutes, although every Deployment is healthy
steps:
  - install: {values: {workers: 0}}
  - expect: {conditions: {Available: true, Degraded: false}}
  - wait: 5m
  - expect: {conditions: {Degraded: {status: true, message: no worker fills}}}

  - change: {values: {workers: 1}}
  - wait: 5m
  - expect: {conditions: {Ready: true, Degraded: false}}
