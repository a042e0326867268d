package corefile

import (
	"errors"
	"net"
	"slices"
	"strings"

	syntax "github.com/coredns/corefile-migration/migration/corefile"
)

// CheckPorts fails unless the Corefile serves queries, health and readiness on CoreDNS's default ports.
func CheckPorts(text string) error {
	parsed, err := parseLeniently(text)
	if err != nil {
		return err
	}
	var missing []string
	if !slices.ContainsFunc(parsed.Servers, servesDNS) {
		missing = append(missing, "a server on port 53")
	}
	for _, probe := range []struct{ plugin, port string }{{"health", "8080"}, {"ready", "8181"}} {
		if !answersProbe(parsed, probe.plugin, probe.port) {
			missing = append(missing, "the plugin "+probe.plugin+" on port "+probe.port)
		}
	}
	if len(missing) > 0 {
		return errors.New("it lacks " + strings.Join(missing, ", and "))
	}
	return nil
}

// servesDNS reports whether the server has an address, written [SCHEME://]ZONE[:PORT], for plain DNS on port 53.
func servesDNS(server *syntax.Server) bool {
	return slices.ContainsFunc(server.DomPorts, func(address string) bool {
		address = strings.TrimPrefix(strings.TrimSuffix(address, ","), "dns://")
		isSnippet := strings.HasPrefix(address, "(")
		return !isSnippet && !strings.Contains(address, "://") && (strings.HasSuffix(address, ":53") || !strings.Contains(address, ":"))
	})
}

// answersProbe reports whether the plugin listens where the kubelet can reach it. The port must be the plugin's default.
func answersProbe(parsed *syntax.Corefile, name, defaultPort string) bool {
	for _, server := range parsed.Servers {
		for _, plugin := range server.Plugins {
			if plugin.Name != name {
				continue
			}
			if len(plugin.Args) == 0 {
				return true
			}
			host, port, _ := net.SplitHostPort(plugin.Args[0])
			if port == defaultPort && host != "localhost" && !net.ParseIP(host).IsLoopback() {
				return true
			}
		}
	}
	return false
}
