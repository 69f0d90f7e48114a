package ledger

import (
	"maps"
	"testing"
)

// FuzzTags holds that the tags which a header gives come back from the store as they went in.
func FuzzTags(f *testing.F) {
	f.Add("customer=acme%2C%20inc, plan = pro,,a=%00%ff")
	f.Fuzz(func(t *testing.T, header string) {
		if tags, err := ParseTags(header); err == nil {
			if clean := tags.clean(); !maps.Equal(decodeTags(clean.encode()), clean) {
				t.Errorf("%q came back as %q", clean, decodeTags(clean.encode()))
			}
		}
	})
}
