package turn

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

const (
	// Short is the length in bytes below which a text could be guessed, so that
	// the ledger gets no digest of it.
	Short = 64
	// always is the Times of a text that is known however often it comes.
	always        = math.MaxInt32
	maxStoredList = 48 << 10
)

// An outcome is what became of a piece.
type outcome string

const (
	passed   outcome = ""
	withheld outcome = "withheld"
	edited   outcome = "edited" // the model reads some of it
)

// A mark is what is remembered of a piece. The ledger gets its exported fields.
type mark struct {
	Serial  uint32  `json:"n"`
	Outcome outcome `json:"o,omitempty"`
	// Outages counts the tries that came to no verdict. Until one does, Outcome
	// is only what the fail setting made of the last.
	Outages int `json:"x,omitempty"`
	// Unenforced is the piece's class, if that was not in block mode.
	Unenforced tollhouse.Class `json:"u,omitempty"`
	// Vouched says that the piece was seen to come from where its role says.
	Vouched bool `json:"v,omitempty"`
	// Times is how often it may stand in a history. One more is a new message.
	Times  int    `json:"t,omitempty"`
	Tool   string `json:"b,omitempty"`
	Notice string `json:"r,omitempty"`
	// Review is the one that holds the piece or, with Cleared, lets it pass.
	Review  string `json:"w,omitempty"`
	Cleared bool   `json:"c,omitempty"`

	text string // that the model reads instead; empty if another process has it
	keep []int
	args string // of a call
	// likely says that the mark was found by its piece's length alone.
	likely bool
}

func (m *mark) bytes() int { return len(m.Tool) + len(m.text) + len(m.args) }

// holds is the one place that says whether a remembered verdict still stands.
func (c *Conversation) holds(s *state, m *mark) bool {
	return (m.Unenforced == "" || c.fw.ModeFor(m.Unenforced) != tollhouse.ModeBlock) && !s.overturned(m)
}

// A slot is where a mark is kept.
type slot struct {
	key Digest
	// shape is set for a short text, and stands for it in the ledger.
	shape    string
	standing bool
}

func (p *Piece) slot(key Digest) slot {
	size := len(p.words())
	for _, f := range p.Files {
		size += len(f.Data)
	}
	if size >= Short || p.Role == ToolCall {
		return slot{key: key}
	}
	return slot{key: key, shape: string(p.Role.family()) + " " + strconv.Itoa(size) + " " + p.ID}
}

// scope and name place a mark in the ledger, where a name holds a list: one
// mark for a digest, or one for each short text of that shape.
func (c *Conversation) scope() string { return "seen in " + c.ID }

func (c *Conversation) name(at slot) string {
	what := at.shape
	if what == "" {
		what = string(at.key[:])
	}
	d := DigestOf(c.ID, what)
	return hex.EncodeToString(d[:16])
}

func readMarks(stored ledger.Marks, name string) (list []mark) {
	if data, ok := stored.Get(name); ok && json.Unmarshal(data, &list) != nil {
		return nil
	}
	return list
}

// recall brings what other processes know of some pieces into memory. A ledger
// that cannot say knows nothing.
func (c *Conversation) recall(ctx context.Context, s *state, slots []slot) {
	if c.fw.Ledger() == nil || len(slots) == 0 {
		return
	}
	names, lists := make([]string, len(slots)), map[string][]mark{}
	for i, at := range slots {
		names[i] = c.name(at)
	}
	err := c.notes().Read(ctx, c.scope(), func(stored ledger.Marks) {
		for _, name := range names {
			if _, read := lists[name]; !read {
				lists[name] = readMarks(stored, name)
			}
		}
	})
	if err != nil {
		return
	}
	for i, at := range slots {
		s.adopt(at, lists[names[i]])
	}
	c.heed(ctx, s)
}

// adopt takes a piece's mark from a stored list. A short text takes the first
// that no other text has, so one that this process screened is never mistaken.
func (s *state) adopt(at slot, list []mark) {
	s.mu.Lock()
	have, known := s.marks[at.key]
	i := slices.IndexFunc(list, func(m mark) bool {
		return at.shape == "" || known && m.Serial == have.Serial || !known && !s.held[m.Serial]
	})
	s.mu.Unlock()
	switch {
	case i < 0:
	case known && (have.Outages == 0 || list[i].Outages > 0 || at.shape != ""):
		have.Times = max(have.Times, list[i].Times)
		s.put(at.key, have)
	default:
		m := list[i]
		m.text, m.likely = m.Notice, at.shape != ""
		m.Vouched = m.Vouched && !m.likely
		s.put(at.key, m)
	}
}

// remember keeps a mark here and in the ledger, and does not wait for that.
func (c *Conversation) remember(s *state, at slot, m mark) {
	if c.NoHistory && !at.standing {
		return
	}
	if old, known := s.get(at.key); known {
		m.Serial, m.Times = old.Serial, max(m.Times, old.Times)
	}
	for m.Serial == 0 {
		m.Serial = rand.Uint32()
	}
	m.Tool = strings.Clone(m.Tool)
	s.put(at.key, m)
	if c.fw.Ledger() == nil {
		return
	}
	// An explanation may be a judge's words about the text.
	if m.Notice = ""; m.Outcome == withheld && !strings.Contains(c.fw.Policy().Settings.WithheldTemplate, "{explanation}") {
		m.Notice = m.text
	}
	m.text, m.args = "", ""
	c.notes().Queue(c.scope(), len(m.Notice), markNote{c.name(at), at.shape != "", m})
}

// A markNote is a mark on its way to the ledger.
type markNote struct {
	Name string `json:"name"`
	// Shared says that other short texts have their marks under this name.
	Shared bool `json:"shared,omitempty"`
	Mark   mark `json:"mark"`
}

func (c *Conversation) notes() ledger.Notes[markNote] {
	return ledger.Notes[markNote]{In: c.fw.Ledger().Shared().Of(c.fw.Policy().Name), Apply: storeMark}
}

func storeMark(stored ledger.Marks, n markNote) {
	var list []mark
	if n.Shared {
		// A long chat has many short texts of one length, and most marks are new.
		data, _ := stored.Get(n.Name)
		if grown, ok := appendMark(data, n.Mark); ok {
			stored.Cache(n.Name, grown)
			return
		}
		list = readMarks(stored, n.Name)
	}
	if i := slices.IndexFunc(list, func(other mark) bool { return other.Serial == n.Mark.Serial }); i >= 0 {
		list[i] = n.Mark
	} else {
		list = append(list, n.Mark)
	}
	data, _ := json.Marshal(list) // These fields always can be.
	for ; len(data) > maxStoredList; data, _ = json.Marshal(list) {
		list = list[len(list)/2+1:]
	}
	stored.Cache(n.Name, data)
}

// appendMark adds a mark to a stored list without decoding that, if it is not in it and there is room.
func appendMark(list []byte, m mark) ([]byte, bool) {
	one, _ := json.Marshal(m) // These fields always can be.
	serial := strconv.AppendUint([]byte(`"n":`), uint64(m.Serial), 10)
	open, closed := bytes.CutSuffix(list, []byte("}]"))
	if !closed || len(list)+len(one) >= maxStoredList || bytes.Contains(list, serial) {
		return nil, false
	}
	return slices.Concat(open, []byte("},"), one, []byte("]")), true
}

// own notes a text as the model's, the application's or ours. One that was
// withheld is not cleared by being repeated.
func (c *Conversation) own(s *state, p Piece) {
	at := p.slot(p.digest())
	if m, known := s.get(at.key); p.screened() && (!known || m.Outcome == passed && m.Times < always) {
		c.remember(s, at, mark{Times: always, Vouched: true})
	}
}

// Vouch notes pieces that need no screening when they come in a history, such
// as the application's own, or another form of a result that has passed.
func (c *Conversation) Vouch(pieces ...Piece) {
	s := c.state()
	for _, p := range pieces {
		c.own(s, p)
	}
}

// Sync waits until other replicas can know what was seen, unless the ledger is down.
func (c *Conversation) Sync(ctx context.Context) {
	if l := c.fw.Ledger(); l != nil {
		_ = l.Shared().SettleMarks(ctx, c.scope()) // They then screen it again.
	}
}
