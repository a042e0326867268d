package yaml

import (
	"strconv"
	"strings"
)

// simpleValue reads the commonest values, and leaves the rest to the library.
func (p *fastParser) simpleValue(first string, below []line) (value any, isSimple bool) {
	for len(below) > 0 && below[len(below)-1] == (line{}) {
		below = below[:len(below)-1]
	}
	if first == "|" || first == "|-" {
		return literal(below, first == "|")
	}
	if len(below) > 0 {
		return folded(first, below)
	}
	switch first = strings.TrimRight(first, " "); first {
	case "true", "false":
		return first == "true", true
	case "{}":
		return map[string]any{}, true
	case "[]":
		return []any{}, true
	}
	if isPlainText(first) {
		return first, true
	}
	if text, rest, isQuoted := cutQuoted(first); isQuoted {
		return text, rest == ""
	}
	number, err := strconv.Atoi(first)
	if isSimple = err == nil && strconv.Itoa(number) == first; p.numbers == Floats {
		return float64(number), isSimple
	}
	return number, isSimple
}

func literal(lines []line, keepsNewline bool) (text string, isSimple bool) {
	if len(lines) == 0 || lines[0].text == "" || lines[0].text[0] == '\t' || lines[len(lines)-1].text == "" {
		return "", false
	}
	margin, size := lines[0].indent, 0
	for _, next := range lines {
		if next.indent < margin && next.text != "" {
			return "", false
		}
		size += max(next.indent-margin, 0) + len(next.text) + 1
	}
	var joined strings.Builder
	joined.Grow(size)
	for _, next := range lines {
		write(&joined, next, margin)
	}
	if keepsNewline {
		return joined.String(), true
	}
	return joined.String()[:size-1], true
}

// folded reads plain text that goes on over several lines.
func folded(first string, below []line) (text string, isSimple bool) {
	parts := []string{first}
	for _, next := range below {
		if next.text == "" || next.text[0] == '#' {
			return "", false
		}
		parts = append(parts, next.text)
	}
	text = strings.Join(parts, " ")
	return text, isPlainText(text) && !strings.Contains(text, "  ")
}

// cutKey splits `key: rest`, where the key is plain or quoted text.
func cutKey(text string) (key, rest string, isEntry bool) {
	const maxKeyLength = 1000
	key, rest, isEntry = cutQuoted(text)
	if !isEntry {
		end := strings.Index(text, ": ")
		if end < 0 {
			end = max(len(text)-1, 0)
		}
		key, rest = text[:end], text[end:]
		isEntry = isPlainText(key)
	}
	if !isEntry || len(key) > maxKeyLength || (rest != ":" && !strings.HasPrefix(rest, ": ")) {
		return "", "", false
	}
	return key, strings.TrimLeft(rest[1:], " "), true
}

// cutQuoted reads quoted text that has no escapes, as far as its closing quote.
func cutQuoted(text string) (inner, rest string, isQuoted bool) {
	if text == "" || (text[0] != '"' && text[0] != '\'') {
		return "", "", false
	}
	inner, rest, isQuoted = strings.Cut(text[1:], text[:1])
	return inner, rest, isQuoted && !strings.Contains(inner, `\`)
}

// isPlainText reports whether YAML is certain to read this unquoted text as that same string.
func isPlainText(text string) bool {
	if text == "" || (text[0] != '/' && text[0] != '$' && (text[0]|0x20 < 'a' || text[0]|0x20 > 'z')) {
		return false
	}
	for i := 1; i < len(text); i++ {
		if c := text[i]; c == '\t' || (c == '#' && text[i-1] == ' ') || (c == ' ' && text[i-1] == ':') {
			return false
		}
	}
	if len(text) <= len("false") {
		switch strings.ToLower(text) {
		case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
			return false
		}
	}
	return text[len(text)-1] != ' ' && text[len(text)-1] != ':'
}
