package corefile

import (
	"fmt"
	"testing"
)

func TestEachMissingPortIsNamed(t *testing.T) {
	const server, health, ready = "a server on port 53", "the plugin health on port 8080", "the plugin ready on port 8181"
	for text, missing := range map[string]string{
		". {\n health\n ready\n}":                                         "",
		"\uFEFFdns://.:53 {\r\n health :8080\r\n ready [::]:8181\r\n}":    "",
		"a:53, b:54 {\n health {\n lameduck 5s\n }\n}\n.:54 {\n ready\n}": "",
		".:1053 {\n health\n ready\n}":                                    server,
		"tls://.:53 {\n health\n ready\n}":                                server,
		"(common) {\n errors\n}\n.:54 {\n health\n ready\n}":              server,
		". {\n health :8081\n ready\n}":                                   health,
		". {\n health localhost:8080\n ready 127.0.0.1:8181\n}":           health + ", and " + ready,
		". {\n health\n # ready\n}":                                       ready,
	} {
		err := CheckPorts(text)
		if missing == "" && err != nil || missing != "" && fmt.Sprint(err) != "it lacks "+missing {
			t.Errorf("%q: %v", text, err)
		}
	}
}
