// Package adapt holds the steps that the Go adapters share: reading content,
// screening text that repeats, asking a person and recording a visit.
package adapt

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/ledger"
)

// A Reading is some content, split into what can be screened and what cannot.
type Reading struct {
	Texts, Unread []string
}

// Add adds a text, unless it is empty.
func (r *Reading) Add(s string) {
	if s != "" {
		r.Texts = append(r.Texts, s)
	}
}

// Text returns the payload.
func (r *Reading) Text() string { return strings.Join(r.Texts, "\n") }

var textTypes = []string{"json", "jsonl", "xml", "yaml", "toml", "javascript"}

// File adds the text of a file given in base64, or notes it as unread and
// returns false.
func (r *Reading) File(mediaType, encoded string) bool {
	kind, _, _ := strings.Cut(strings.ToLower(mediaType), ";")
	kind = strings.TrimSpace(kind)
	named := strings.HasPrefix(kind, "text/") || slices.ContainsFunc(textTypes, func(t string) bool { return strings.HasSuffix(kind, t) })
	if encoded != "" && (named || kind == "" || kind == "application/octet-stream") {
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			r.Add(encoded)
			return true
		}
		if s, err := text.Decode(data); err == nil || named {
			r.Add(cmp.Or(s, string(data)))
			return true
		}
	}
	r.Unread = append(r.Unread, fmt.Sprintf("%.100s", cmp.Or(kind, "file")))
	return false
}

// A Digest names a list of strings.
type Digest [sha256.Size]byte

// DigestOf hashes parts so that no two lists share a digest. Users' pin files
// hold its results, so they must not change.
func DigestOf(parts ...string) Digest {
	h := sha256.New()
	var buf [512]byte // A part can be megabytes long, so it is copied in pieces.
	for _, part := range parts {
		h.Write(append(strconv.AppendInt(buf[:0], int64(len(part)), 10), ':'))
		for part != "" {
			n := copy(buf[:], part)
			h.Write(buf[:n])
			part = part[n:]
		}
	}
	return Digest(h.Sum(nil))
}

// Instead returns what replaces text that no tool returned. The firewall's own
// notice would say that a tool ran.
func Instead(d tollhouse.Decision) string {
	if d.Action != tollhouse.ActionWithhold {
		return d.Replacement
	}
	return fmt.Sprintf("[Tollhouse withheld this message (%s). Go on without it.]", cmp.Or(string(d.Category), "blocked"))
}

// Question words an ask for a person. The arguments, JSON text, are shown whole.
func Question(call tollhouse.Call, d tollhouse.Decision) string {
	return fmt.Sprintf("Tollhouse needs your approval to run %s. %s\n\nArguments: %s",
		text.Printable(call.Tool), text.Printable(d.Explanation), text.Printable(fmt.Sprintf("%s", call.Args)))
}

// Settle authorizes a call again once a person has answered the ask.
func Settle(ctx context.Context, fw *tollhouse.Firewall, call tollhouse.Call, ask tollhouse.Decision, approved bool) (tollhouse.Decision, error) {
	if call.Unattended = !approved; approved {
		call.Approval = ask.Approval
	}
	return fw.Authorize(ctx, call)
}

// Visit records a visit inside the context's, or else in the task e.ThreadID.
// It returns a context that names the visit, and the function that ends it.
func Visit(ctx context.Context, l *ledger.Ledger, e ledger.Entry) (context.Context, func(status string)) {
	if thread, parent := ledger.VisitFrom(ctx); thread != "" {
		e.ThreadID, e.Parent = thread, parent
	}
	if l == nil || e.ThreadID == "" {
		return ctx, func(string) {}
	}
	e.Key = cmp.Or(e.Key, rand.Text())
	recording := context.WithoutCancel(ctx)
	l.RecordEntry(recording, e)
	return ledger.WithVisit(ctx, e.ThreadID, e.Key), func(status string) {
		l.RecordExit(recording, ledger.Exit{ThreadID: e.ThreadID, Key: e.Key, Status: status})
	}
}
