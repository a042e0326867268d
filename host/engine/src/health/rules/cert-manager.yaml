# From cert-manager's pkg/apis/certmanager. Releases before 0.11 had the group certmanager.k8s.io.

- groups: [cert-manager.io, certmanager.k8s.io]
  kinds: [Certificate]
  cases:
  - is: Degraded
    when: conditions.Issuing.status == 'False' && conditions.Issuing.reason == 'Failed'
    because: conditions.Issuing.text
  # While a certificate is renewed, the old one still serves, and Ready stays True.
  - is: Progressing
    when: conditions.Issuing.status == 'True' && conditions.Ready.status != 'True'
    because: conditions.Issuing.text
  - is: Degraded
    when: conditions.Ready.status == 'False'
  requires: [Ready]

- groups: [cert-manager.io, certmanager.k8s.io]
  kinds: [Issuer, ClusterIssuer]
  cases:
  - is: Degraded
    when: conditions.Ready.status == 'False'
  requires: [Ready]

- groups: [cert-manager.io]
  kinds: [CertificateRequest]
  requires: [Ready]
