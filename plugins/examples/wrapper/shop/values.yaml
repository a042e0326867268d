imageTag: 1.0.0
workers: 1
