module davit.dev/coredns

go 1.26.0

require (
	davit.dev/sdk v0.0.0
	github.com/coredns/caddy v1.1.1
	github.com/coredns/corefile-migration v1.0.36
)

require (
	go.yaml.in/yaml/v2 v2.4.5 // indirect
	sigs.k8s.io/yaml v1.6.0 // indirect
)

replace davit.dev/sdk => ../go-sdk
