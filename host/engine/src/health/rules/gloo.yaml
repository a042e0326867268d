# From solo-kit's api/v1/status.proto. A state is a name or its number. There is one for the object, or in
# `statuses` one for each installation of Gloo. Reporting can be turned off, so an object needs none.

- groups: [gateway.solo.io, gloo.solo.io]
  kinds:
  - Gateway
  - MatchableHttpGateway
  - Proxy
  - RouteOption
  - RouteTable
  - Settings
  - Upstream
  - UpstreamGroup
  - VirtualHostOption
  - VirtualService
  cases:
  - is: Degraded
    when: status.state in ['Rejected', 2, 'Warning', 3]
    because: status.reason
  - is: Degraded
    when: status.statuses.exists(name, status.statuses[name].state in ['Rejected', 2, 'Warning', 3])
    because: "'its configuration is invalid; see status.statuses'"
  - is: Progressing
    when: >-
      status.state in ['Pending', 0]
        || status.statuses.exists(name, status.statuses[name].state in ['Pending', 0])
    because: "'it has not been validated yet'"
