package hook

import (
	"context"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/action"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger"
)

// How many of the user's prompts must come before calls are held as usual again.
const (
	untilPrompt       = 1
	untilSecondPrompt = 2
)

const exposedKey = "exposed"

// notes are what one event leaves for those after it.
type notes struct {
	// exposed is above zero once the model has read flagged text.
	exposed int
	// key names the note on this call, or on this transcript.
	key string
	// visit is the one that the call began, and asked says that it was left to the user.
	visit string
	asked bool
	// offset is how much of the transcript has been charged.
	offset int64
}

func (s *session) scope() string { return "hooked in " + s.session }

func (s *session) recall(ctx context.Context) error {
	secret, err := s.ledger.Shared().Secret(ctx)
	if err != nil {
		return err
	}
	name := turn.DigestOf(string(secret), s.tool, s.id)
	if s.tool == "" {
		name = turn.DigestOf(string(secret), s.transcript)
	} else if s.id == "" {
		name = turn.DigestOf(string(secret), s.tool, s.args.Get(`@pretty:{"sortKeys":true}`).Raw)
	}
	s.key = hex.EncodeToString(name[:8])
	return s.stored().Read(ctx, s.scope(), func(m ledger.Marks) {
		exposed, _ := m.Get(exposedKey)
		s.exposed, _ = strconv.Atoi(string(exposed))
		note, _ := m.Get(s.key)
		s.offset, _ = strconv.ParseInt(string(note), 10, 64)
		s.visit, s.asked = strings.CutPrefix(string(note), "?")
	})
}

// A setting gives a mark its value, or removes it if that is empty.
type setting struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
}

func (s *session) stored() ledger.Notes[setting] {
	return ledger.Notes[setting]{In: s.ledger.Shared(), Apply: func(m ledger.Marks, n setting) {
		switch {
		case n.Value == "":
			m.Delete(n.Key)
		case n.Key == exposedKey:
			m.Put(n.Key, []byte(n.Value))
		default:
			m.Cache(n.Key, []byte(n.Value))
		}
	}}
}

func (s *session) note(key, value string) { s.stored().Queue(s.scope(), 0, setting{key, value}) }

func (s *session) noteCall(asked bool) {
	note := s.Visit
	if asked {
		note = "?" + note
	}
	s.note(s.key, note)
}

func (s *session) forgetCall() { s.note(s.key, "") }

func (s *session) expose(prompts int) { s.note(exposedKey, strconv.Itoa(prompts)) }

// relax counts a prompt of the user's, who has now seen what the agent did.
func (s *session) relax() {
	if s.exposed > 0 {
		s.expose(s.exposed - 1)
	}
}

// holdStrictly asks about every call but a plain read, while the model is exposed.
func (s *session) holdStrictly(p *tollhouse.Policy) *tollhouse.Policy {
	if tool, _ := s.agent.call(s.event, p); s.exposed > 0 && tool != "" && tool != "Read" && tool != "Grep" && !strings.EqualFold(tool, "glob") {
		rule, _ := p.RuleFor(tool)
		if rule.AfterIngest == "" {
			rule.AfterIngest = tollhouse.ActionAsk
		}
		// Under its own key, a pattern's totals go on adding up.
		key, ruled := action.Find(p.Actions, tool)
		if !ruled {
			key = tool
		}
		p.Actions[key] = rule
	}
	return p
}
