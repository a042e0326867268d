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
type outline struct {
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

func readOutline(text string, numbers Numbers) (value any, isRead bool) {
	if !strings.HasSuffix(text, "\n") || !hasOnlyOrdinaryCharacters(text) {
		return nil, false
	}
	o := outline{numbers: numbers, lines: make([]line, 0, strings.Count(text, "\n"))}
	for text != "" {
		indent := 0
		for text[indent] == ' ' {
			indent++
		}
		end := indent + strings.IndexByte(text[indent:], '\n')
		o.lines, text = append(o.lines, line{indent, text[indent:end]}), text[end+1:]
	}
	if o.peek() == (line{0, "---"}) {
		o.next++
	}
	value = o.block(0)
	return value, !o.gaveUp && o.peek().indent < 0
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
func (o *outline) peek() line {
	for ; o.next < len(o.lines) && !o.gaveUp; o.next++ {
		if next := o.lines[o.next]; next.text != "" && next.text[0] != '#' {
			return next
		}
	}
	return line{indent: -1}
}

func isItem(text string) bool { return text == "-" || strings.HasPrefix(text, "- ") }

// block reads the map or list that comes next, if its indentation is at least `least`.
func (o *outline) block(least int) any {
	const deepest = 100
	first := o.peek()
	if first.indent < least {
		return nil
	}
	o.depth++
	o.gaveUp = o.depth > deepest
	var value any
	if isItem(first.text) {
		value = o.list(first.indent)
	} else {
		value = o.table(first.indent)
	}
	o.depth--
	o.gaveUp = o.gaveUp || o.peek().indent > first.indent
	return value
}

func (o *outline) table(indent int) map[string]any {
	table := map[string]any{}
	for next := o.peek(); next.indent == indent; next = o.peek() {
		key, rest, isEntry := cutKey(next.text)
		if !isEntry {
			o.gaveUp = true
			break
		}
		o.next++
		if rest != "" && rest[0] != '#' {
			table[key] = o.value(indent, rest)
		} else if below := o.peek(); below.indent == indent && isItem(below.text) {
			table[key] = o.list(indent)
		} else {
			table[key] = o.nested(indent)
		}
	}
	return table
}

func (o *outline) list(indent int) []any {
	var list []any
	for next := o.peek(); next.indent == indent && isItem(next.text); next = o.peek() {
		rest := strings.TrimLeft(next.text[1:], " ")
		if _, _, isEntry := cutKey(rest); isEntry || isItem(rest) {
			o.lines[o.next] = line{indent + len(next.text) - len(rest), rest}
			list = append(list, o.block(indent+1))
		} else if o.next++; rest == "" || rest[0] == '#' {
			list = append(list, o.nested(indent))
		} else {
			list = append(list, o.value(indent, rest))
		}
	}
	return list
}

// nested reads a value that starts below its key or dash.
func (o *outline) nested(indent int) any {
	below := o.peek()
	if _, _, isEntry := cutKey(below.text); below.indent <= indent || isEntry || isItem(below.text) {
		return o.block(indent + 1)
	}
	return o.value(indent, "")
}

// value reads what starts with `first`, and goes on over the lines that are indented further than its key or dash.
func (o *outline) value(indent int, first string) any {
	start := o.next
	for o.next < len(o.lines) && (o.lines[o.next].indent > indent || o.lines[o.next].text == "") {
		o.next++
	}
	below := o.lines[start:o.next]
	if value, isSimple := o.simpleValue(first, below); isSimple {
		return value
	}
	var excerpt strings.Builder
	write(&excerpt, line{indent, "k: " + first}, 0)
	for _, next := range below {
		write(&excerpt, next, 0)
	}
	value, err := readWhole(excerpt.String(), o.numbers)
	table, _ := value.(map[string]any)
	o.gaveUp = o.gaveUp || err != nil || len(table) != 1 || strings.HasPrefix(first, "\t")
	return table["k"]
}

func write(to *strings.Builder, l line, margin int) {
	if l.indent > margin {
		to.WriteString(strings.Repeat(" ", l.indent-margin))
	}
	to.WriteString(l.text)
	to.WriteByte('\n')
}
