package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest names the known key nearest to key, and lists them all when even
// that one is too far off to be a slip of the hand.
func suggest(key string, known []string) string {
	if strings.Contains(key, "\u00a0") {
		return "it holds a no-break space, as text copied from a web page does: retype the line's spaces"
	}
	key = strings.ToLower(fmt.Sprintf("%.64s", key))
	nearest, least := "", 0
	for _, k := range known {
		if d := levenshtein.ComputeDistance(key, k); nearest == "" || d < least {
			nearest, least = k, d
		}
	}
	if least <= max(2, len(nearest)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return fmt.Sprintf("the nearest is %q; the keys here are %s", nearest, strings.Join(known, ", "))
}

// inVital reports whether a path starts within one letter of a vital section's name.
func (f *File) inVital(at Path) bool {
	section := strings.ToLower(fmt.Sprintf("%.64s", at[0]))
	return slices.ContainsFunc(f.vital, func(name string) bool { return levenshtein.ComputeDistance(section, name) <= 1 })
}
