package corefile

import (
	"math/rand/v2"
	"strings"
	"testing"
)

const current = `# Ours
.:53 {
  ready
  kubernetes cluster.local { # Inside
    pods insecure
  }
  rewrite name "a b" c
  forward . /etc/resolv.conf {
  }
}
corp.example:53 {
  forward . 10.0.0.53
}
`

func TestACorefileThatNeedsNoChangeKeepsEveryByte(t *testing.T) {
	for _, text := range []string{current, "\uFEFF" + strings.ReplaceAll(current, "\n", "\r\n")} {
		for _, way := range [][2]string{{"1.8.0", "1.14.6"}, {"1.14.6", "1.8.0"}} {
			if migrated, err := Migrate(text, way[0], way[1]); err != nil || migrated != text {
				t.Errorf("%v: %q, %v", way, migrated, err)
			}
		}
	}
}

func TestAnOldCorefileIsMigratedOnceAndKeepsTheUsersZones(t *testing.T) {
	const old = ".:53 {\n health\n kubernetes cluster.local {\n upstream\n }\n proxy . /etc/resolv.conf\n}\ncorp.example:53 {\n proxy . 10.0.0.53\n}\n"
	migrated, err := Migrate(old, "1.3.1", "1.12.1")
	if err != nil || strings.Contains(migrated, "proxy") || strings.Contains(migrated, "upstream") {
		t.Fatal(migrated, err)
	}
	for _, wanted := range []string{"ready\n", "forward . /etc/resolv.conf", "corp.example:53 {\n    forward . 10.0.0.53"} {
		if !strings.Contains(migrated, wanted) {
			t.Errorf("%q is not in %s", wanted, migrated)
		}
	}
	// This happens if the input changes between the step and the new Deployment.
	if again, err := Migrate(migrated, "1.3.1", "1.12.1"); err != nil || again != migrated {
		t.Error(again, err)
	}
}

func TestWhatCannotBeMigratedIsRefusedByName(t *testing.T) {
	for text, expected := range map[string]string{
		". {\n k8s_gateway a\n}":                      "does not know the plugin k8s_gateway",
		". {\n cache {\n nonsense\n }\n}":             "the option nonsense of the plugin cache",
		". {\n hosts {\n ttl {\n deep\n }\n }\n}":     "would lose part of line 4",
		". {\n rewrite name \"\" b\n}":                "would lose part of line 2",
		". {\n errors\n":                              "braces do not match",
		". {\n errors\n}\n}\n. {":                     "braces do not match",
		"{\n errors\n}":                               "a { with no name",
		"# Nothing\n":                                 "it is empty",
		". {\n kubernetes {\n resyncperiod 1s\n }\n}": "the option resyncperiod",
	} {
		if _, err := Migrate(text, "1.11.3", "1.12.1"); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: want %s, got %v", text, expected, err)
		}
		if same, err := Migrate(text, "1.12.1", "1.12.1"); err != nil || same != text {
			t.Errorf("%q is refused although the release stays: %v", text, err)
		}
	}
	if _, err := Migrate(current, "1.99.0", "1.12.1"); err == nil || !strings.Contains(err.Error(), "does not know CoreDNS 1.99.0") {
		t.Error(err)
	}
	if _, err := Migrate(". {\n cache {\n keepttl\n }\n}", "1.12.1", "1.8.0"); err == nil {
		t.Error("a downgrade kept an option that the older release lacks")
	}
}

func TestNoJumbleOfWordsPanics(t *testing.T) {
	parts := strings.Fields(`. .:53 { { } } proxy forward kubernetes health upstream transfer to protocol policy except "" "a # /etc/resolv.conf`)
	parts = append(parts, "\n", "\n", "\n", "{\n", "\n}\n")
	random, accepted := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		text := ".:53 {\n"
		for range random.IntN(10) {
			text += parts[random.IntN(len(parts))] + " "
		}
		if _, err := Migrate(text+"\n}\n", "1.2.6", "1.8.0"); err == nil {
			accepted++
		}
	}
	if accepted < 150 {
		t.Errorf("only %d inputs reached the end of a migration", accepted)
	}
}

func TestAReleaseIsReadFromTheTagOrTheDigest(t *testing.T) {
	const digestOf180 = "cc8fb77bc2a0541949d1d9320a641b82fd392b0d3d8145469ca4709ae769980e"
	for image, expected := range map[string]string{
		"k8s.gcr.io/coredns:1.6.2":                    "1.6.2",
		"mirror:5000/eks/coredns:v1.11.1-eksbuild.4":  "1.11.1",
		"registry.k8s.io/coredns:v1.12.1@sha256:0123": "1.12.1",
		"coredns@sha256:" + digestOf180:               "1.8.0",
		"coredns@sha256:0123":                         "",
		"10.0.0.1:5000/coredns":                       "",
		"coredns:latest":                              "",
	} {
		if found := ReleaseOfImage(image); found != expected {
			t.Errorf("%s: %q", image, found)
		}
	}
}
