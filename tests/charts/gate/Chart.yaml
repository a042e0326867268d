apiVersion: v2
name: gate
description: A workload and a hook with images from two registries, as an ingress controller has
version: 1.0.0
