package action

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

const (
	maxClaims = 1000 // the deeds of one call
	// maxIdentity is the longest value that is copied into each deed unhashed.
	maxIdentity = 256
)

// deeds names what a call would do: one deed for each element of a list, so
// that a changed list cannot repeat one.
func (r *Rule) deeds(args *value, anyCase bool) ([]string, refusal) {
	deeds := []string{""}
	for _, path := range r.Once {
		found := selection{anyCase: anyCase}
		found.walk(args, path)
		optional := slices.ContainsFunc(r.Args, func(a Arg) bool { return a.Path == path && a.Optional })
		switch {
		case found.ambiguous:
			return nil, ambiguous(path)
		case found.misshapen, found.missing && !optional:
			return nil, refusal{Deny, "once", fmt.Sprintf("%q is missing", path), "Call again with it."}
		case len(deeds)*len(found.values) > maxClaims:
			return nil, refusal{Deny, "once", "the call holds more than 1,000 items", "Call again with fewer."}
		case len(found.values) == 0:
			found.values = []*value{{}}
		}
		var longer []string
		for _, v := range found.values {
			id := identity(v)
			if len(id) > maxIdentity {
				sum := sha256.Sum256([]byte(id))
				id = string(sum[:])
			}
			for _, deed := range deeds {
				longer = append(longer, string(field([]byte(deed), id)))
			}
		}
		deeds = longer
	}
	return deeds, refusal{}
}

// identity folds the spellings that a tool is likely to take for the same
// thing, such as 42, "42", "#42" and "042".
func identity(v *value) string {
	if v.kind == object {
		return string(v.canonical(nil))
	}
	s := strings.TrimLeft(strings.TrimFunc(strings.ToLower(normal(v.text)), func(r rune) bool { return !alnum(r) }), "0")
	if n, ok := numeral(s); ok {
		return n
	}
	return s
}
