package yamlfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (f *File) parse(src string) (root *node, err error) {
	// The file may come from anywhere, and must not take a server down with the parser.
	defer func() {
		if recover() != nil {
			root, err = nil, f.errorf(1, "the file is not valid YAML: check its quotes, brackets and indentation")
		}
	}()
	tokens := lexer.Tokenize(lineEnds.Replace(src))
	if err := f.checkLimits(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(fillEmptyItems(tokens), 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, f.syntaxError(err)
	}
	r := resolver{File: f, anchors: map[string]*node{}}
	root = &node{line: 1}
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if root.kind != null {
			return nil, f.errorf(lineOf(doc.Body), "a second document starts here: remove the --- line above it")
		}
		if root, err = r.resolve(doc.Body); err != nil {
			return nil, err
		}
	}
	return root, nil
}

// fillEmptyItems puts a null after each bare "-" that ends a list. Without
// one, the parser takes the next key, and all after it, for that item.
func fillEmptyItems(tokens token.Tokens) token.Tokens {
	tokens = slices.DeleteFunc(tokens, func(tk *token.Token) bool { return tk.Type == token.CommentType })
	filled := make(token.Tokens, 0, len(tokens))
	for i, tk := range tokens {
		filled = append(filled, tk)
		if tk.Type != token.SequenceEntryType || i+2 >= len(tokens) {
			continue
		}
		if tokens[i+2].Type == token.MappingValueType && tokens[i+1].Position.Column <= tk.Position.Column {
			at := *tk.Position
			at.Column += 2
			filled = append(filled, token.New("null", "null", &at))
		}
	}
	return filled
}

func (f *File) syntaxError(err error) error {
	line, cause := 1, err.Error()
	if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
		line, cause = e.GetToken().Position.Line, e.GetMessage()
	}
	fix := "check the indentation, and put quotes around text that holds \": \" or starts with a symbol"
	switch {
	case strings.Contains(cause, "\t") || strings.Contains(cause, "tab character"):
		fix = "indent with spaces, not tabs"
	case strings.Contains(cause, "escape"):
		fix = "double the backslash, or use single quotes"
	case strings.Contains(cause, "quoted text"):
		fix = "close the quote"
	case strings.ContainsAny(cause, "]}"):
		fix = "close the bracket and put commas between its items"
	}
	// The parser's message may quote the file, control characters and all.
	cause = strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf("%.200s", cause))
	return f.errorf(line, "not valid YAML (%s): %s", cause, fix)
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }

// A resolver turns the parser's tree into nodes.
type resolver struct {
	*File
	anchors map[string]*node
}

func (r resolver) resolve(in ast.Node) (*node, error) {
	if in == nil {
		return &node{}, nil
	}
	n := &node{line: lineOf(in)}
	switch in := in.(type) {
	case *ast.NullNode:
	case *ast.StringNode:
		n.kind, n.text = scalar, in.Value
	case *ast.LiteralNode:
		n.kind, n.text = scalar, in.Value.Value
	case *ast.MappingKeyNode:
		return r.resolve(in.Value)
	case *ast.TagNode:
		return r.resolveTag(in)
	case *ast.AnchorNode:
		target, err := r.resolve(in.Value)
		r.anchors[in.Name.GetToken().Value] = target
		return target, err
	case *ast.AliasNode:
		name := in.Value.GetToken().Value
		target := r.anchors[name]
		if target == nil {
			return nil, r.errorf(n.line, "no anchor %.40q ends above this alias: define it first, or put quotes around text that starts with *", name)
		}
		return target, nil
	case *ast.SequenceNode:
		n.kind = list
		for _, v := range in.Values {
			item, err := r.resolve(v)
			if err != nil {
				return nil, err
			}
			if err := r.adopt(n, item); err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
	case *ast.MappingNode:
		return n, r.resolvePairs(n, in.Values)
	case *ast.MappingValueNode:
		return n, r.resolvePairs(n, []*ast.MappingValueNode{in})
	default:
		n.kind, n.text = scalar, in.GetToken().Value
	}
	return n, nil
}

var standardTags = []string{"!", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!set", "!!omap", "!!pairs", "!!binary", "!!timestamp"}

func (r resolver) resolveTag(in *ast.TagNode) (*node, error) {
	switch tag := in.Start.Value; {
	case !slices.Contains(standardTags, tag):
		return nil, r.errorf(lineOf(in), "the tag %.40q is not supported: write the value out, in quotes if it starts with !", tag)
	case tag == "!!null":
		return &node{line: lineOf(in)}, nil
	}
	return r.resolve(in.Value)
}

// adopt counts child under parent, and refuses a tree that aliases have blown up.
func (r resolver) adopt(parent, child *node) error {
	parent.count(child)
	if parent.depth > maxDepth {
		return r.tooDeep(parent.line)
	}
	if parent.values > maxExpandedValues || parent.bytes > maxExpandedBytes {
		return r.errorf(parent.line, "aliases expand to more than %d values or %d MiB: use fewer", maxExpandedValues, maxExpandedBytes>>20)
	}
	return nil
}

// resolvePairs follows PyYAML: a repeated key's last value wins, a mapping's
// own keys beat merged ones, and the first of a list of merges beats the rest.
func (r resolver) resolvePairs(n *node, in []*ast.MappingValueNode) error {
	n.kind = mapping
	var merged []*node
	index := map[string]int{}
	for _, kv := range in {
		key, err := r.resolve(kv.Key)
		if err != nil {
			return err
		}
		value, err := r.resolve(kv.Value)
		if err != nil {
			return err
		}
		n.bytes += len(key.text)
		if err := r.adopt(n, value); err != nil {
			return err
		}
		p := pair{key.text, lineOf(kv.Key), value}
		switch i, repeated := index[p.key]; {
		case key.kind > scalar:
			return r.errorf(p.line, "a key must be text, not %s: put it in quotes", key.describe())
		case kv.Key.IsMergeKey():
			sources := []*node{value}
			if value.kind == list {
				sources = slices.Clone(value.items)
				slices.Reverse(sources)
			}
			if slices.ContainsFunc(sources, func(s *node) bool { return s.kind != mapping }) {
				return r.errorf(p.line, "<< cannot merge %s: give it an alias of a section, as in <<: *defaults", value.describe())
			}
			merged = append(merged, sources...)
		case repeated:
			r.warnf(p.line, "%.64q is also set on line %d, which is ignored: keep one of them", p.key, n.pairs[i].line)
			n.pairs[i] = p
		default:
			index[p.key] = len(n.pairs)
			n.pairs = append(n.pairs, p)
		}
	}
	for _, source := range slices.Backward(merged) {
		for _, p := range source.pairs {
			if _, set := index[p.key]; !set {
				index[p.key] = len(n.pairs)
				n.pairs = append(n.pairs, p)
			}
		}
	}
	return nil
}
