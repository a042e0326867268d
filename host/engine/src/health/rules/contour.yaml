# From Contour's apis/projectcontour.

- groups: [projectcontour.io]
  kinds: [HTTPProxy, ExtensionService]
  cases:
  # The root that includes it may come later.
  - is: Progressing
    when: status.currentStatus == 'orphaned'
    because: "'no root HTTPProxy includes it'"
  - is: Degraded
    when: conditions.Valid.status == 'False'
    because: "'Valid is False: ' + conditions.Valid.errors[0].message"
  - is: Degraded
    when: "!has(status.conditions) && status.currentStatus == 'invalid'"
    because: status.description
  - is: Healthy
    when: "!has(status.conditions) && status.currentStatus == 'valid'"
  requires: [Valid]
