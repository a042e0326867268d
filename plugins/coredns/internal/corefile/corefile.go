// Package corefile migrates a Corefile between releases of CoreDNS with the upstream library. That library passes over
// what it does not know and drops what it cannot parse, so this package refuses both.
package corefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/corefile-migration/migration"
	syntax "github.com/coredns/corefile-migration/migration/corefile"
)

// Releases lists those that a Corefile can be migrated between, oldest first, such as 1.12.1.
func Releases() []string { return migration.ValidVersions() }

// ReleaseOfImage reads a release from an image's tag, or knows it by the digest. It is empty if neither tells.
func ReleaseOfImage(image string) string {
	image, digest, _ := strings.Cut(image, "@sha256:")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	// Vendors add to the tag, as in v1.11.1-eksbuild.4.
	var major, minor, patch int
	if _, err := fmt.Sscanf(strings.TrimPrefix(tag, "v"), "%d.%d.%d", &major, &minor, &patch); err == nil {
		return fmt.Sprintf("%d.%d.%d", major, minor, patch)
	}
	if digest == "" {
		return ""
	}
	release, _ := migration.VersionFromSHA(digest)
	return release
}

// Migrate gives the Corefile for another release, newer or older. If none of its settings has to change, that is the
// very same text. Otherwise it is written anew, without its comments.
func Migrate(text, from, to string) (string, error) {
	if from == to {
		return text, nil
	}
	releases := Releases()
	if !slices.Contains(releases, from) {
		return "", fmt.Errorf("the migration library does not know CoreDNS %s, which runs now", from)
	}
	parsed, err := parse(text)
	if err != nil {
		return "", err
	}
	migrated, err := withoutPanic("a plugin or an option in it lacks an argument", func() (string, error) {
		if slices.Index(releases, from) > slices.Index(releases, to) {
			return migration.MigrateDown(from, to, text)
		}
		// What is only deprecated still works, so it stays.
		return migration.Migrate(from, to, text, false)
	})
	if err != nil {
		return "", err
	}
	if migrated == parsed.ToString() {
		migrated = text
	}
	return migrated, Check(migrated, to)
}

// Check fails unless the library knows that a release accepts each plugin and option of the Corefile.
func Check(text, release string) error {
	if _, err := parse(text); err != nil {
		return err
	}
	// The library reports on the releases after the first one that it is given.
	releases := Releases()
	index := slices.Index(releases, release)
	if index < 1 {
		return fmt.Errorf("the migration library cannot check a Corefile for CoreDNS %s", release)
	}
	unknown, unknownErr := migration.Unsupported(releases[index-1], release, text)
	outdated, outdatedErr := migration.Deprecated(releases[index-1], release, text)
	if err := errors.Join(unknownErr, outdatedErr); err != nil {
		return err
	}
	var problems []string
	for _, notice := range slices.Concat(unknown, outdated) {
		subject := "the plugin " + notice.Plugin
		if notice.Option != "" {
			subject = "the option " + notice.Option + " of " + subject
		}
		switch notice.Severity {
		case migration.SevUnsupported:
			problems = append(problems, "the migration library does not know "+subject)
		case migration.SevRemoved:
			problems = append(problems, subject+" was removed")
		}
	}
	if len(problems) > 0 {
		slices.Sort(problems)
		return errors.New(strings.Join(slices.Compact(problems), ", and "))
	}
	return nil
}

// ServesCluster reports whether a kubernetes plugin of the Corefile names this zone.
func ServesCluster(text, zone string) bool {
	parsed, err := parseLeniently(text)
	if err != nil {
		return false
	}
	for _, server := range parsed.Servers {
		for _, plugin := range server.Plugins {
			if plugin.Name == "kubernetes" && (slices.Contains(plugin.Args, zone) || slices.Contains(plugin.Args, zone+".")) {
				return true
			}
		}
	}
	return false
}

// parse fails unless the library would write back all that it has read.
func parse(text string) (*syntax.Corefile, error) {
	parsed, err := parseLeniently(text)
	if err != nil {
		return nil, err
	}
	if len(parsed.Servers) == 0 {
		return nil, errors.New("it is empty")
	}
	read, isBalanced := words(text)
	if !isBalanced {
		return nil, errors.New("its braces do not match")
	}
	written, _ := words(parsed.ToString())
	for i, word := range read {
		if i >= len(written) || written[i].text != word.text || written[i].depth != word.depth {
			return nil, fmt.Errorf("the migration library would lose part of line %d", word.line)
		}
	}
	return parsed, nil
}

func parseLeniently(text string) (*syntax.Corefile, error) {
	return withoutPanic("it has a { with no name before it", func() (*syntax.Corefile, error) { return syntax.New(text) })
}

// withoutPanic calls the library, which panics on some malformed Corefiles. The error is then the given cause.
func withoutPanic[T any](cause string, call func() (T, error)) (result T, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New(cause)
		}
	}()
	return call()
}

// word is a token other than a brace. Its depth is the number of blocks around it.
type word struct {
	text        string
	line, depth int
}

func words(text string) (found []word, isBalanced bool) {
	depth := 0
	for tokens := caddyfile.NewDispenser("Corefile", strings.NewReader(text)); tokens.Next() && depth >= 0; {
		switch tokens.Val() {
		case "{":
			depth++
		case "}":
			depth--
		default:
			found = append(found, word{tokens.Val(), tokens.Line(), depth})
		}
	}
	return found, depth == 0
}
