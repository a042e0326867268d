apiVersion: v2
name: davit
description: A Kubernetes addon host whose addons are sandboxed WebAssembly components
version: 0.2.0
appVersion: 0.2.0
