tags: {extras: true}
replica: {enabled: true, size: 5, global: {region: ignored, own: kept}}
global:
  labels: {team: ours}
---
replica: {size: 6.0}
numbers: {half: 0.50, large: 1e3}
