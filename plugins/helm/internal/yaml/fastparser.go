package yaml

import (
	"strings"
	"unicode/utf8"
)

// fastParser reads the block maps and lists that make up nearly all of a manifest, several times faster than the
// library, which cannot get through a large chart's CRDs within a call's time.
//
// It never reports an error. A value that is not simple goes to the library. On anything unexpected it gives up, and
// the library parses the whole document. A fuzz test checks that both give the same results.
type fastParser struct {
	lines   []line
	next    int
	depth   int
	numbers Numbers
	gaveUp  bool
}

type line struct {
	indent int
	// text follows the indentation.
	text string
}

func readFast(text string, numbers Numbers) (value any, isRead bool) {
	if !strings.HasSuffix(text, "\n") || !hasOnlyOrdinaryCharacters(text) {
		return nil, false
	}
	p := fastParser{numbers: numbers, lines: make([]line, 0, strings.Count(text, "\n"))}
	for text != "" {
		indent := 0
		for text[indent] == ' ' {
			indent++
		}
		end := indent + strings.IndexByte(text[indent:], '\n')
		p.lines, text = append(p.lines, line{indent, text[indent:end]}), text[end+1:]
	}
	if p.peek() == (line{0, "---"}) {
		p.next++
	}
	value = p.block(0)
	return value, !p.gaveUp && p.peek().indent < 0
}

// hasOnlyOrdinaryCharacters is false for what YAML forbids, and for line breaks other than \n.
func hasOnlyOrdinaryCharacters(text string) bool {
	for _, c := range text {
		if c >= ' ' && c <= '~' || c == '\n' || c == '\t' {
			continue
		}
		if c < 0xA0 || c == 0x2028 || c == 0x2029 || c == 0xFEFF || c >= utf8.RuneError && c <= 0xFFFF {
			return false
		}
	}
	return true
}

// peek skips blank lines and comments. At the end, the indentation is negative.
func (p *fastParser) peek() line {
	for ; p.next < len(p.lines) && !p.gaveUp; p.next++ {
		if next := p.lines[p.next]; next.text != "" && next.text[0] != '#' {
			return next
		}
	}
	return line{indent: -1}
}

func isItem(text string) bool { return text == "-" || strings.HasPrefix(text, "- ") }

// block reads the map or list that comes next, if its indentation is at least `least`.
func (p *fastParser) block(least int) any {
	const maxDepth = 100
	first := p.peek()
	if first.indent < least {
		return nil
	}
	p.depth++
	p.gaveUp = p.depth > maxDepth
	var value any
	if isItem(first.text) {
		value = p.list(first.indent)
	} else {
		value = p.table(first.indent)
	}
	p.depth--
	p.gaveUp = p.gaveUp || p.peek().indent > first.indent
	return value
}

func (p *fastParser) table(indent int) map[string]any {
	table := map[string]any{}
	for next := p.peek(); next.indent == indent; next = p.peek() {
		key, rest, isEntry := cutKey(next.text)
		if !isEntry {
			p.gaveUp = true
			break
		}
		p.next++
		if rest != "" && rest[0] != '#' {
			table[key] = p.value(indent, rest)
		} else if below := p.peek(); below.indent == indent && isItem(below.text) {
			table[key] = p.list(indent)
		} else {
			table[key] = p.nested(indent)
		}
	}
	return table
}

func (p *fastParser) list(indent int) []any {
	var list []any
	for next := p.peek(); next.indent == indent && isItem(next.text); next = p.peek() {
		rest := strings.TrimLeft(next.text[1:], " ")
		if _, _, isEntry := cutKey(rest); isEntry || isItem(rest) {
			p.lines[p.next] = line{indent + len(next.text) - len(rest), rest}
			list = append(list, p.block(indent+1))
		} else if p.next++; rest == "" || rest[0] == '#' {
			list = append(list, p.nested(indent))
		} else {
			list = append(list, p.value(indent, rest))
		}
	}
	return list
}

// nested reads a value that starts below its key or dash.
func (p *fastParser) nested(indent int) any {
	below := p.peek()
	if _, _, isEntry := cutKey(below.text); below.indent <= indent || isEntry || isItem(below.text) {
		return p.block(indent + 1)
	}
	return p.value(indent, "")
}

// value reads what starts with `first`, and goes on over the lines that are indented further than its key or dash.
func (p *fastParser) value(indent int, first string) any {
	start := p.next
	for p.next < len(p.lines) && (p.lines[p.next].indent > indent || p.lines[p.next].text == "") {
		p.next++
	}
	below := p.lines[start:p.next]
	if value, isSimple := p.simpleValue(first, below); isSimple {
		return value
	}
	var excerpt strings.Builder
	write(&excerpt, line{indent, "k: " + first}, 0)
	for _, next := range below {
		write(&excerpt, next, 0)
	}
	value, err := readWithLibrary(excerpt.String(), p.numbers)
	table, _ := value.(map[string]any)
	p.gaveUp = p.gaveUp || err != nil || len(table) != 1 || strings.HasPrefix(first, "\t")
	return table["k"]
}

func write(to *strings.Builder, l line, margin int) {
	if l.indent > margin {
		to.WriteString(strings.Repeat(" ", l.indent-margin))
	}
	to.WriteString(l.text)
	to.WriteByte('\n')
}
