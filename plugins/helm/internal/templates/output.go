package templates

import (
	"bytes"
	"strings"
	"text/template/parse"
)

// Output is what one template writes. It also tracks the variable or YAML key being computed, for nextKey.
type Output struct {
	text []byte
	// variable is the one last assigned, if nothing has been written since.
	variable string
	// isFile is false for the output of a named template or of tpl.
	isFile bool

	// These are set only for the output of a file, and not for that of include or tpl.
	source       *source
	tree         *parse.Tree
	tracksPieces bool
	pieces       []piece
}

// piece records one Write. text/template writes plain text straight from the parse tree, so the address of the first
// byte identifies the text node.
type piece struct {
	offset int
	first  *byte
}

// announcement marks a Write that is not output. The rest of it is the name of the variable about to be assigned.
const announcement = "\x00assigning\x00"

func (o *Output) Write(text []byte) (int, error) {
	if variable, isAnnouncement := bytes.CutPrefix(text, []byte(announcement)); isAnnouncement {
		o.variable = string(variable)
	} else if len(text) > 0 {
		if o.tracksPieces {
			o.pieces = append(o.pieces, piece{len(o.text), &text[0]})
		}
		o.variable, o.text = "", append(o.text, text...)
	}
	return len(text), nil
}

// Text is the finished output.
func (o *Output) Text() string { return withoutNoValue(string(o.text)) }

// File is the template's path in the root chart.
func (o *Output) File() string { return o.source.file }

// SourceLine finds the template's line that wrote a line of the output. Both count from 1.
func (o *Output) SourceLine(line int) int {
	// Locate the line by its last character, since its start may be indentation that an earlier template line wrote.
	target := -1
	for range line {
		target += 1 + bytes.IndexByte(append(o.text[min(target+1, len(o.text)):], '\n'), '\n')
	}
	target--
	texts := map[*byte]*parse.TextNode{}
	eachList(o.tree.Root, func(list *parse.ListNode) {
		for _, node := range list.Nodes {
			if text, isText := node.(*parse.TextNode); isText && len(text.Text) > 0 {
				texts[&text.Text[0]] = text
			}
		}
	})
	position := 0
	for _, piece := range o.pieces {
		if text := texts[piece.first]; text != nil && piece.offset <= target {
			position = int(text.Pos) + min(target-piece.offset, len(text.Text))
		}
	}
	// What follows a text, past any space that was trimmed, is the action that wrote the line.
	rest := strings.TrimLeft(o.source.text[position:], " \t\r\n")
	return 1 + strings.Count(o.source.text[:len(o.source.text)-len(rest)], "\n")
}

// subject names what is being computed: a variable, or the YAML key on the current line and its object.
func (o *Output) subject() []string {
	if o.variable != "" {
		return []string{o.variable}
	}
	document := string(o.text[bytes.LastIndex(o.text, []byte("\n---"))+1:])
	earlier, line := "", document
	if start := strings.LastIndexByte(document, '\n'); start >= 0 {
		earlier, line = document[:start], document[start+1:]
	}
	key, _, hasKey := strings.Cut(strings.TrimLeft(line, " -"), ":")
	if !hasKey {
		return nil
	}
	_, metadata, _ := strings.Cut(earlier, "\nmetadata:")
	_, name, hasName := strings.Cut(metadata, "\n  name:")
	if !hasName {
		return []string{key}
	}
	name, _, _ = strings.Cut(name, "\n")
	return []string{name, key}
}

// field is the last YAML key on the current line, unless a variable is being computed.
func (o *Output) field() string {
	line := string(o.text[bytes.LastIndexByte(o.text, '\n')+1:])
	end := strings.LastIndex(line, ": ")
	if end < 0 || o.variable != "" {
		return ""
	}
	return strings.Trim(line[strings.LastIndexAny(line[:end], " {,")+1:end], `"'`)
}

// announceVariables makes a template tell its Output of each assignment before it is made.
func announceVariables(root *parse.ListNode) {
	eachList(root, func(list *parse.ListNode) {
		nodes := make([]parse.Node, 0, len(list.Nodes))
		for _, node := range list.Nodes {
			if action, isAction := node.(*parse.ActionNode); isAction && len(action.Pipe.Decl) > 0 {
				text := announcement + action.Pipe.Decl[0].Ident[0]
				nodes = append(nodes, &parse.TextNode{NodeType: parse.NodeText, Pos: action.Pos, Text: []byte(text)})
			}
			nodes = append(nodes, node)
		}
		list.Nodes = nodes
	})
}

func eachList(list *parse.ListNode, visit func(*parse.ListNode)) {
	if list == nil {
		return
	}
	visit(list)
	for _, node := range list.Nodes {
		if branch := branchOf(node); branch != nil {
			eachList(branch.List, visit)
			eachList(branch.ElseList, visit)
		}
	}
}

// branchOf is nil for a node that holds no lists.
func branchOf(node parse.Node) *parse.BranchNode {
	switch node := node.(type) {
	case *parse.IfNode:
		return &node.BranchNode
	case *parse.RangeNode:
		return &node.BranchNode
	case *parse.WithNode:
		return &node.BranchNode
	}
	return nil
}
