// Package leak finds what must not leave: credentials and personal data, which
// a [Finder] masks, and links that a model composed, which a [Filter] removes
// from a reply as it streams. It never uses the network.
package leak

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A Find is a credential or a piece of personal data.
type Find struct {
	// Kind names it without revealing it, such as "github-pat" or "card".
	Kind     string
	Span     text.Span
	Personal bool

	rank rank
}

// A rank says how sure a find is. Of two that overlap, the higher gives the kind.
type rank uint8

const (
	byName   rank = iota // only its surroundings say that it is secret
	likely               // its form fits, but sites also hand such keys to every visitor
	byForm               // its own form says so
	byConfig             // the deployer said so
)

// Config says what a Finder looks for.
type Config struct {
	Credentials bool
	// Values are secrets themselves, by the name that stands in for each.
	Values map[string]string
	// Personal lists kinds out of [PersonalKinds].
	Personal []string
}

// A Finder is safe for concurrent use.
type Finder struct {
	credentials bool
	needles     []needle
	personal    []recognizer
	// clean holds digests of texts with nothing to hide, since each turn shows the same history again.
	clean *lru.Cache[[sha256.Size]byte, struct{}]
}

// New returns a Finder, or nil if c asks for nothing. The rules are loaded on first use.
func New(c Config) *Finder {
	if !c.Credentials && len(c.Values)+len(c.Personal) == 0 {
		return nil
	}
	clean, _ := lru.New[[sha256.Size]byte, struct{}](4096) // It fails only for a size below one.
	return &Finder{credentials: c.Credentials, needles: needlesOf(c.Values), personal: recognizersOf(c.Personal), clean: clean}
}

// ErrCrowded comes with the finds made until then. It bounds the time that a
// text made of near misses can take.
var ErrCrowded = errors.New("more passages look like credentials than can be checked")

// Find returns what is in a payload, given its [text.Views], in order and not overlapping.
func (f *Finder) Find(payload string, views []text.View) (found []Find, err error) {
	if len(views) == 0 || views[0].Text != payload {
		// Undoing escapes can change a value that only looks as if it had some.
		found = f.values(payload, found)
	}
	for _, v := range views {
		from := len(found)
		if f.credentials {
			var plain, escaped bool
			found, plain = credentials(v.Text, found)
			if found, escaped = percentEncoded(v.Text, found); !plain || !escaped {
				err = ErrCrowded
			}
		}
		found = f.personalData(v.Text, f.values(v.Text, found))
		for i := from; i < len(found); i++ {
			found[i].Span = v.Source(found[i].Span)
		}
	}
	// A decoded run no longer shows what URL it stood in.
	return merge(slices.DeleteFunc(found, func(n Find) bool { return inSignedURL(payload, n) })), err
}

// FindIn is Find for a text whose views the caller does not have.
func (f *Finder) FindIn(s string) ([]Find, error) {
	views, _, err := text.Views(s)
	if err != nil {
		views = []text.View{{Text: s}}
	}
	return f.Find(s, views)
}

// Hide returns s masked, or nothing of it if it could not all be checked. A nil
// Finder hides nothing.
func (f *Finder) Hide(s string) string {
	if f == nil || s == "" {
		return s
	}
	digest := sha256.Sum256([]byte(s))
	if _, known := f.clean.Get(digest); known {
		return s
	}
	found, err := f.FindIn(s)
	if err != nil {
		return placeholder("unchecked")
	} else if len(found) == 0 {
		f.clean.Add(digest, struct{}{})
	}
	return Mask(s, found)
}

func merge(found []Find) []Find {
	slices.SortFunc(found, func(a, b Find) int {
		return cmp.Or(cmp.Compare(a.Span[0], b.Span[0]), cmp.Compare(a.Kind, b.Kind))
	})
	out := found[:0]
	for _, n := range found {
		if len(out) == 0 || n.Span[0] >= out[len(out)-1].Span[1] {
			out = append(out, n)
			continue
		}
		last := &out[len(out)-1]
		last.Span[1] = max(last.Span[1], n.Span[1])
		if n.rank > last.rank {
			last.Kind, last.Personal, last.rank = n.Kind, n.Personal, n.rank
		}
	}
	return out
}

const placeholderStart = "tollhouse-masked:"

// placeholder depends on the kind alone, so it is the same on every replica
// and no guess at the secret can be checked against it.
func placeholder(kind string) string { return "[" + placeholderStart + kind + "]" }

// HasPlaceholder reports whether s holds what [Mask] leaves behind.
func HasPlaceholder(s string) bool { return strings.Contains(s, placeholderStart) }

// Mask returns s with a placeholder for each find. JSON stays valid.
func Mask(s string, found []Find) string {
	if len(found) == 0 {
		return s
	}
	var out strings.Builder
	new(jsonState).mask(&out, s, text.Span{0, len(s)}, found)
	return out.String()
}

// Kinds lists the kinds of the finds, each once.
func Kinds(found []Find) (kinds []string) {
	for _, n := range found {
		if !slices.Contains(kinds, n.Kind) {
			kinds = append(kinds, n.Kind)
		}
	}
	return kinds
}
