package yamlfile

import (
	"fmt"
	"strings"
)

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// A node is a value with its aliases and merge keys resolved. A scalar stays
// as it was written, since only the field that it lands in says what it is:
// "no" may be a tool's name, and 1.10 a version.
type node struct {
	kind  kind
	line  int
	text  string
	items []*node
	pairs []pair

	// What lies below, with each alias counted every time that it is used.
	values, bytes, depth int
}

type pair struct {
	key   string
	line  int
	value *node
	// earlier is the line of a pair with the same key, which this one replaced.
	earlier int
}

func (n *node) count(child *node) {
	n.values += child.values + 1
	n.bytes += child.bytes + len(child.text)
	n.depth = max(n.depth, child.depth+1)
}

func (n *node) describe() string {
	switch n.kind {
	case scalar:
		return fmt.Sprintf("%.40q", n.text)
	case list:
		return "a list"
	case mapping:
		return "\"key: value\" pairs"
	}
	return "nothing"
}

func (n *node) empty() bool { return n.text == "" && len(n.items) == 0 && len(n.pairs) == 0 }

// prose returns n as text. A sentence with a colon in it is a mapping to YAML,
// and this puts it back together.
func (n *node) prose() string {
	if n.kind == scalar {
		return n.text
	}
	var parts []string
	for _, item := range n.items {
		parts = append(parts, item.prose())
	}
	for _, p := range n.pairs {
		parts = append(parts, strings.TrimSpace(p.key+": "+p.value.prose()))
	}
	return strings.Join(parts, "; ")
}
