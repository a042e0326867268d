package templates

import (
	"errors"
	"fmt"
	"slices"
	"text/template/parse"
)

const apisFunction = "davitAPIVersionsOf"

// askByName turns each `X.APIVersions.Has` in a tree into `(davitAPIVersionsOf X).Has`.
// The first would read the list of all APIs, and the chart would be rendered again for any new CRD.
func askByName(tree *parse.Tree) {
	if tree == nil {
		return
	}
	eachList(tree.Root, func(list *parse.ListNode) {
		for _, node := range list.Nodes {
			switch node := node.(type) {
			case *parse.ActionNode:
				rewritePipe(node.Pipe)
			case *parse.TemplateNode:
				rewritePipe(node.Pipe)
			default:
				if branch := branchOf(node); branch != nil {
					rewritePipe(branch.Pipe)
				}
			}
		}
	})
}

func rewritePipe(pipe *parse.PipeNode) {
	if pipe == nil {
		return
	}
	for _, command := range pipe.Cmds {
		for i, argument := range command.Args {
			if inner, isPipe := argument.(*parse.PipeNode); isPipe {
				rewritePipe(inner)
			} else if receiver := receiverOfHas(argument); receiver != nil {
				at := argument.Position()
				function := parse.NewIdentifier(apisFunction).SetPos(at)
				call := &parse.CommandNode{NodeType: parse.NodeCommand, Pos: at, Args: []parse.Node{function, receiver}}
				apis := &parse.PipeNode{NodeType: parse.NodePipe, Pos: at, Cmds: []*parse.CommandNode{call}}
				command.Args[i] = &parse.ChainNode{NodeType: parse.NodeChain, Pos: at, Node: apis, Field: []string{"Has"}}
			}
		}
	}
}

// receiverOfHas cuts `X.APIVersions.Has` down to X. It returns nil for any other node, and leaves that as it is.
func receiverOfHas(node parse.Node) parse.Node {
	cut := func(names *[]string) bool {
		rest := len(*names) - 2
		if rest < 0 || !slices.Equal((*names)[rest:], []string{"APIVersions", "Has"}) {
			return false
		}
		*names = (*names)[:rest]
		return true
	}
	switch node := node.(type) {
	case *parse.VariableNode:
		if cut(&node.Ident) {
			return node
		}
	case *parse.FieldNode:
		if !cut(&node.Ident) {
			return nil
		} else if len(node.Ident) == 0 {
			return &parse.DotNode{NodeType: parse.NodeDot, Pos: node.Pos}
		}
		return node
	case *parse.ChainNode:
		if !cut(&node.Field) {
			return nil
		} else if len(node.Field) == 0 {
			return node.Node
		}
		return node
	}
	return nil
}

// apisOf is what .APIVersions would give, as far as its method Has goes. Charts also pass maps of their own making.
func apisOf(receiver any) (any, error) {
	var apis any
	switch receiver := receiver.(type) {
	case *Capabilities:
		return receiver.Cluster(), nil
	case map[string]any:
		apis = receiver["APIVersions"]
	case Values:
		apis = receiver["APIVersions"]
	case nil:
		// As text/template does with a template that is given no argument.
		return nil, nil
	default:
		return nil, fmt.Errorf("can't evaluate field APIVersions in type %T", receiver)
	}
	if apis == nil {
		return nil, errors.New("nil pointer evaluating interface {}.APIVersions")
	}
	return apis, nil
}
