package yamlfile

import "github.com/goccy/go-yaml/token"

// The parser's work grows with the square of each of the first four, so they
// are checked on the tokens, before it starts. The rest bound what aliases
// may expand to.
const (
	maxDepth   = 32
	maxEntries = 50_000
	maxKeys    = 5_000 // in one indented mapping
	maxPath    = 2_048 // bytes in the keys that lead to one value

	maxExpandedValues = 200_000
	maxExpandedBytes  = 4 << 20
)

// A level is one open list or mapping.
type level struct {
	column  int // 0 for one in brackets
	keys    int
	outer   int // bytes in the keys that lead here
	lastKey int
}

func (f *File) checkLimits(tokens token.Tokens) error {
	open := []level{{}}
	top := func() *level { return &open[len(open)-1] }
	push := func(column int) { open = append(open, level{column: column, outer: top().outer + top().lastKey}) }
	indent := func(column int) {
		for top().column > column {
			open = open[:len(open)-1]
		}
		if top().column < column {
			push(column)
		}
	}
	entries, brackets := 0, 0
	for i, tk := range tokens {
		switch tk.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
			push(0)
		case token.SequenceEndType, token.MappingEndType:
			if brackets > 0 {
				brackets--
				open = open[:len(open)-1]
			}
		case token.MappingValueType:
			entries++
			key := tokens[max(i-1, 0)]
			if brackets == 0 {
				indent(key.Position.Column)
				top().keys++
			}
			top().lastKey = len(key.Value)
		case token.SequenceEntryType, token.MappingKeyType:
			entries++
			if brackets == 0 {
				indent(tk.Position.Column)
			}
		case token.CollectEntryType, token.AnchorType, token.TagType, token.DocumentHeaderType, token.DocumentEndType:
			entries++
		}
		switch line := tk.Position.Line; {
		case len(open)-1 > maxDepth:
			return f.tooDeep(line)
		case entries > maxEntries:
			return f.errorf(line, "the file has more than %d keys and list items: shorten it", maxEntries)
		case top().keys > maxKeys:
			return f.errorf(line, "one section has more than %d keys: shorten it", maxKeys)
		case top().outer+top().lastKey > maxPath:
			return f.errorf(line, "a key is longer than %d bytes with its parents: if it is text, put it in quotes", maxPath)
		}
	}
	return nil
}

func (f *File) tooDeep(line int) error {
	return f.errorf(line, "values are nested more than %d deep: flatten them", maxDepth)
}
