apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: lives.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Life, plural: lives, shortNames: [old]}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
