package templates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"davit.dev/sdk/davit"
)

// Key names a generated value.
type Key struct {
	// Name is made of the file, the variable or YAML key, and the function.
	Name string
	// Ordinal tells calls of one name apart, from 1.
	Ordinal int
	// isPiece is set for a result so short that it is one part of a password, which a loop puts together.
	isPiece bool
}

func (k Key) String() string {
	if k.Ordinal == 1 {
		return k.Name
	}
	return fmt.Sprintf("%s:%d", k.Name, k.Ordinal)
}

// The host keeps at most 256 values. So the later values of a long series share one, a line each.
const (
	maxKeptSingly = 16
	restSuffix    = ":rest"
)

func (k Key) isInRest() bool { return k.Ordinal > maxKeptSingly || (k.isPiece && k.Ordinal > 1) }

// Kept is the host's kept values, under changes that the host does not see before Commit.
type Kept struct {
	host davit.Context
	// A nil change drops the value.
	changes map[Key]*string
}

// NewKept starts with no changes.
func NewKept(host davit.Context) Kept { return Kept{host, map[Key]*string{}} }

// Without returns a copy that lacks the values of these draws.
func (k Kept) Without(draws []Draw) Kept {
	copied := Kept{k.host, maps.Clone(k.changes)}
	for _, draw := range draws {
		copied.changes[draw.Key] = nil
	}
	return copied
}

// Replace makes the call behind a draw give this text from now on.
func (k Kept) Replace(draw Draw, text string) { k.set(draw.Key, draw.encode(text)) }

func (k Kept) set(key Key, text string) { k.changes[key] = &text }

func (k Kept) get(key Key) (string, bool) {
	if text, isChanged := k.changes[key]; isChanged {
		return *cmp.Or(text, new("")), text != nil
	}
	if text, found := k.host.Kept(key.String()); found || !key.isInRest() {
		return text, found
	}
	// Regenerating the first piece of a password regenerates all of it.
	if _, hasFirst := k.host.Kept(key.Name); key.isPiece && !hasFirst {
		return "", false
	}
	lines := k.rest(key.Name)
	if key.Ordinal > len(lines) {
		return "", false
	}
	return lines[key.Ordinal-1], lines[key.Ordinal-1] != ""
}

// rest has a line for each ordinal, which is empty if that value is kept singly or not at all.
func (k Kept) rest(name string) []string {
	text, _ := k.host.Kept(name + restSuffix)
	return strings.Split(text, "\n")
}

// Commit hands the changes to the host.
func (k Kept) Commit() {
	nameToRest := map[string][]string{}
	for key, text := range k.changes {
		if text == nil {
			continue
		}
		// Davit 0.1.0 kept every value singly, and those stay where they are.
		_, isKeptSingly := k.host.Kept(key.String())
		if isKeptSingly || !key.isInRest() || *text == "" || strings.Contains(*text, "\n") {
			k.host.Keep(key.String(), *text)
			continue
		}
		lines := nameToRest[key.Name]
		if lines == nil {
			lines = k.rest(key.Name)
		}
		lines = append(lines, make([]string, max(key.Ordinal-len(lines), 0))...)
		lines[key.Ordinal-1], nameToRest[key.Name] = *text, lines
	}
	for _, name := range slices.Sorted(maps.Keys(nameToRest)) {
		k.host.Keep(name+restSuffix, strings.Join(nameToRest[name], "\n"))
	}
}

// Draw is one call of a random function that gives text or a number.
type Draw struct {
	Key
	// Text is the result.
	Text string
	// IsNew is false for a value that was kept.
	IsNew bool
	// IsInSeries is set if many calls have this name, as when a loop draws each character of a password.
	IsInSeries bool
	// File is the template being rendered, and Field the YAML key whose value the call is part of, if that is known.
	File, Field string
	// encode gives the form in which a result is kept.
	encode func(string) string
}
