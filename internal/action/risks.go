package action

import (
	"slices"
	"strconv"

	"github.com/tollhouse/tollhouse/internal/action/risk"
)

// Risks says what a command line, a path or a patch may not do.
type Risks struct {
	Reading             string
	AfterIngest, Always []risk.Kind
	Project, Protect    []string
}

// check returns the most telling risk that the rule holds, or nothing.
func (r *Risks) check(text string, f *facts) (kind risk.Kind, reason string) {
	report := risk.Of(r.Reading, text, risk.Scene{
		Dir: f.Dir, Project: r.Project, Protect: r.Protect, Noted: f.noted,
		Named: func(s string) bool { return f.vouched(normal(s)) },
	})
	f.notes = append(f.notes, report.Notes...)
	for _, kind := range risk.Kinds {
		switch {
		case !slices.Contains(report.Kinds, kind):
		case slices.Contains(r.Always, kind):
			return kind, kind.Does()
		case slices.Contains(r.AfterIngest, kind) && !f.history.clean():
			return kind, kind.Does() + ", after outside text was read"
		}
	}
	return "", ""
}

func noteKey(secret []byte, conversation string, n risk.Note) string {
	return markKey(secret, "file", conversation, strconv.FormatBool(n.Downloaded), n.Path)
}

// noteFiles remembers which files a call fills, for the later call that would run one.
func (g *Guard) noteFiles(secret []byte, f *facts) {
	var keys []string
	for _, n := range f.notes {
		keys = append(keys, noteKey(secret, f.Conversation, n))
	}
	if len(keys) > 0 {
		g.store.Change(f.Conversation, 0, Change{Files: keys})
	}
}
