apiVersion: v1
kind: ConfigMap
metadata: {name: static}
data: {motd: "{{ v2 }}"}
