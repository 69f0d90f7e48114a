package tollhouse

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"
)

const (
	maxRecent       = 20
	maxPinned       = 64 << 10
	maxBoundaryName = 256
)

// A Session is what the firewall remembers of a conversation. It is a value:
// methods return a new one. The zero Session is a new conversation.
type Session struct {
	Run int `json:"run"`
	// PinnedRequest is the request that started the run, up to 64 KiB of it.
	PinnedRequest string `json:"pinned_request"`
	Counts        Counts `json:"counts"`
	// Recent holds the last 20 verdicts, oldest first.
	Recent []SessionEvent `json:"recent"`
	// LastSeen is in UTC, as 2006-01-02T15:04:05Z.
	LastSeen string `json:"last_seen"`

	// wary means that a stored session could not be read. It may have held a
	// block that the counts do not show.
	wary bool
}

// Counts follow verdicts, not actions: a block in log mode is counted too.
type Counts struct {
	Evaluations int              `json:"evaluations"`
	Blocks      int              `json:"blocks"`
	Escalations int              `json:"escalations"`
	ByClass     map[Class]int    `json:"by_class"`
	ByCategory  map[Category]int `json:"by_category"` // blocks only
}

// A SessionEvent is one verdict in a session. It holds no part of the payload.
type SessionEvent struct {
	ID       string   `json:"id"`
	Hash     string   `json:"h"` // the first 16 hex digits of the payload's SHA-256; a ledger does not keep it
	Class    Class    `json:"cls"`
	Boundary string   `json:"b"`
	Verdict  Verdict  `json:"v"`
	Category Category `json:"c"`
}

// same reports whether two events are one verdict, which may have lost its hash in a ledger.
func (e SessionEvent) same(other SessionEvent) bool {
	if e.Hash == "" || other.Hash == "" {
		e.Hash = other.Hash
	}
	return e == other
}

// Elevated reports whether anything was blocked, which lowers the thresholds
// for the rest of the conversation. A session that stands in for one that the
// ledger could not give back is elevated too.
func (s Session) Elevated() bool { return s.Counts.Blocks > 0 || s.wary }

// StartRun returns s with the run advanced and request pinned.
func (s Session) StartRun(request string) Session { return s.startRun(request, time.Now()) }

// Record returns s with a decision about payload counted. [Firewall.Inspect]
// does this itself; Record is for verdicts reached some other way.
func (s Session) Record(payload string, d Decision) Session {
	return s.record(newEvent(payload, &d), time.Now())
}

func (s Session) startRun(request string, now time.Time) Session {
	s.Run++
	s.PinnedRequest = clip(request, maxPinned)
	s.touch(now)
	return s
}

func (s Session) record(e SessionEvent, now time.Time) Session {
	s = s.add(e)
	s.touch(now)
	return s
}

func (s *Session) touch(now time.Time) {
	s.LastSeen = max(s.LastSeen, now.UTC().Format(time.RFC3339))
}

// add counts events and appends them, sharing nothing that it changes with s.
func (s Session) add(events ...SessionEvent) Session {
	c := &s.Counts
	c.ByClass, c.ByCategory = copyCounts(c.ByClass), copyCounts(c.ByCategory)
	for _, e := range events {
		c.Evaluations++
		c.ByClass[e.Class]++
		if e.Verdict == Review {
			c.Escalations++
		}
		if e.Verdict == Block {
			c.Blocks++
			c.ByCategory[e.Category]++
		}
	}
	s.Recent = slices.Concat(s.Recent, events)
	s.Recent = s.Recent[max(0, len(s.Recent)-maxRecent):]
	return s
}

func copyCounts[K comparable](counts map[K]int) map[K]int {
	copied := make(map[K]int, len(counts))
	maps.Copy(copied, counts)
	return copied
}

func newEvent(payload string, d *Decision) SessionEvent {
	if d.Category == CategoryLeak { // It is no attack.
		d = &Decision{Class: d.Class, Boundary: d.Boundary, Verdict: Pass}
	}
	return SessionEvent{
		ID:   hex.EncodeToString(binary.BigEndian.AppendUint32(make([]byte, 0, 4), rand.Uint32())),
		Hash: payloadHash(payload), Class: d.Class, Boundary: clip(d.Boundary.Name, maxBoundaryName),
		Verdict: d.Verdict, Category: d.Category,
	}
}

func payloadHash(payload string) string {
	// The hash only reads, so a large payload need not be copied.
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(payload), len(payload)))
	return hex.EncodeToString(sum[:8])
}

// clip copies at most n bytes of s, ending on a character boundary.
func clip(s string, n int) string {
	if len(s) > n {
		for n > 0 && !utf8.RuneStart(s[n]) {
			n--
		}
		s = s[:n]
	}
	return strings.Clone(s)
}

// Merge joins two branches of one session, such as those of parallel tool
// calls. No count ends below either side's, so the posture can only rise.
//
// Counts are exact while each side has gained fewer than 20 verdicts since the
// branches parted. Past that, a session no longer shows what the sides share
// and the counts are approximate; one kept by conversation id is always exact.
func (s Session) Merge(other Session) Session {
	base, extra := s, other
	if other.outgrew(s) {
		base, extra = other, s
	}
	merged := base.add(extra.unknownTo(base)...)
	merged.Counts.raiseTo(extra.Counts)
	merged.wary = s.wary || other.wary
	merged.Run, merged.LastSeen = max(s.Run, other.Run), max(s.LastSeen, other.LastSeen)

	earlier, later := s, other
	if s.Run > other.Run || s.Run == other.Run && s.LastSeen > other.LastSeen {
		earlier, later = other, s
	}
	merged.PinnedRequest = later.PinnedRequest
	if merged.PinnedRequest == "" {
		merged.PinnedRequest = earlier.PinnedRequest
	}
	return merged
}

// outgrew reports whether s holds verdicts that other lacks and that only its
// counts remember. Such a side must be the base of a merge.
func (s Session) outgrew(other Session) bool {
	return s.trimmed() && s.Counts.Evaluations > other.Counts.Evaluations && s.firstShared(other) < 0
}

func (s Session) trimmed() bool { return s.Counts.Evaluations > len(s.Recent) }

func (s Session) firstShared(other Session) int {
	return slices.IndexFunc(s.Recent, func(e SessionEvent) bool { return slices.ContainsFunc(other.Recent, e.same) })
}

// unknownTo returns the events of s that base has not counted.
func (s Session) unknownTo(base Session) []SessionEvent {
	events := s.Recent
	if i := s.firstShared(base); i > 0 && base.trimmed() && s.Recent[i].same(base.Recent[0]) {
		// What comes before base's oldest entry is what base has trimmed away.
		events = events[i:]
	}
	return slices.DeleteFunc(slices.Clone(events), func(e SessionEvent) bool { return slices.ContainsFunc(base.Recent, e.same) })
}

func (c *Counts) raiseTo(floor Counts) {
	c.Evaluations = max(c.Evaluations, floor.Evaluations)
	c.Blocks = max(c.Blocks, floor.Blocks)
	c.Escalations = max(c.Escalations, floor.Escalations)
	for class, n := range floor.ByClass {
		c.ByClass[class] = max(c.ByClass[class], n)
	}
	for category, n := range floor.ByCategory {
		c.ByCategory[category] = max(c.ByCategory[category], n)
	}
}
