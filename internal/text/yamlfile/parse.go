package yamlfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on a file with its aliases expanded.
const (
	maxDepth  = 32
	maxValues = 200_000
	maxBytes  = 4 << 20
)

func (f *File) parse(src string) (*node, error) {
	src = normalize(src)
	docs, err := documents(src)
	switch {
	case err != nil:
		return nil, f.syntaxError(src, err)
	case len(docs) == 0:
		return &node{line: 1}, nil
	case len(docs) > 1:
		return nil, f.errorf(docs[1].Line, "a second document starts here: remove the --- line above it")
	}
	return resolver{f, map[*yaml.Node]*node{}}.resolve(docs[0])
}

func (f *File) tooDeep(line int) error {
	return f.errorf(line, "values are nested more than %d deep: flatten them", maxDepth)
}

// A resolver turns the parser's tree into nodes.
type resolver struct {
	*File
	anchored map[*yaml.Node]*node
}

func (r resolver) resolve(in *yaml.Node) (*node, error) {
	if in.Kind == yaml.AliasNode {
		if n := r.anchored[in.Alias]; n != nil {
			return n, nil
		}
		return nil, r.errorf(in.Line, "the alias *%.40s is inside its own anchor: write the value out", in.Value)
	}
	if !strings.HasPrefix(in.ShortTag(), "!!") {
		return nil, r.errorf(in.Line, "the tag %.40q is not supported: write the value out, in quotes if it starts with !", in.Tag)
	}
	n := &node{line: in.Line}
	var err error
	switch {
	case in.Kind == yaml.SequenceNode:
		err = r.resolveItems(n, in.Content)
	case in.Kind == yaml.MappingNode:
		err = r.resolvePairs(n, in.Content)
	case in.Tag != "!!null":
		n.kind, n.text = scalar, in.Value
	}
	if in.Anchor != "" {
		r.anchored[in] = n
	}
	return n, err
}

func (r resolver) resolveItems(n *node, in []*yaml.Node) error {
	n.kind = list
	for _, v := range in {
		item, err := r.resolve(v)
		if err != nil {
			return err
		}
		if err := r.adopt(n, item); err != nil {
			return err
		}
		n.items = append(n.items, item)
	}
	return nil
}

// adopt counts child under parent, and refuses a tree that aliases have blown up.
func (r resolver) adopt(parent, child *node) error {
	parent.count(child)
	if parent.depth > maxDepth {
		return r.tooDeep(parent.line)
	}
	if parent.values > maxValues || parent.bytes > maxBytes {
		return r.errorf(parent.line, "the file holds more than %d values or %d MiB once aliases are expanded: shorten it", maxValues, maxBytes>>20)
	}
	return nil
}

// resolvePairs follows PyYAML: a repeated key's last value wins, a mapping's
// own keys beat merged ones, and the first of a list of merges beats the rest.
func (r resolver) resolvePairs(n *node, in []*yaml.Node) error {
	n.kind = mapping
	var merged []*node
	index := map[string]int{}
	for kv := range slices.Chunk(in, 2) {
		key, err := r.resolve(kv[0])
		if err != nil {
			return err
		}
		value, err := r.resolve(kv[1])
		if err != nil {
			return err
		}
		n.bytes += len(key.text)
		if err := r.adopt(n, value); err != nil {
			return err
		}
		p := pair{key: key.text, line: kv[0].Line, value: value}
		switch i, repeated := index[p.key]; {
		case key.kind > scalar:
			return r.errorf(p.line, "a key must be text, not %s: put it in quotes", key.describe())
		case kv[0].Tag == "!!merge":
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
			p.earlier = n.pairs[i].line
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
