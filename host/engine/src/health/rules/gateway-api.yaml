# From Gateway API's apis/v1. The conventions judge each condition, also those of listeners, parents and ancestors.

- groups: [gateway.networking.k8s.io]
  kinds: [GatewayClass]
  requires: [Accepted]

- groups: [gateway.networking.k8s.io]
  kinds: [Gateway, ListenerSet]
  requires: [Accepted, Programmed]

- groups: [gateway.networking.k8s.io]
  kinds: [HTTPRoute, GRPCRoute, TCPRoute, TLSRoute, UDPRoute]
  cases:
  # The controllers of policies add entries too, which never have this condition.
  - is: Progressing
    when: >-
      size(spec.parentRefs) > 0
        && !status.?parents.orValue([]).exists(it, it.?conditions.orValue([]).exists(c, c.type == 'Accepted'))
    because: "'no Gateway has accepted it yet'"

# It has no ancestor until a route uses its Service, which may never happen.
- groups: [gateway.networking.k8s.io]
  kinds: [BackendTLSPolicy]
  cases:
  - is: Progressing
    when: status.ancestors.exists(it, !it.?conditions.orValue([]).exists(c, c.type == 'Accepted'))
    because: "'a Gateway has not accepted it yet'"
