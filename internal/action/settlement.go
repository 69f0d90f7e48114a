package action

import (
	"crypto/subtle"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// A settlement is the part of an authorization that spends something.
type settlement struct {
	Call
	secret      []byte
	scope       string
	args        *value
	failed      refusal
	once, deeds []string
}

func (s *settlement) key(kind string, parts ...string) string {
	sum := digest(s.secret, append([]string{kind, s.scope, s.Tool}, parts...)...)
	return hex.EncodeToString(sum[:16])
}

func (s *settlement) settle(m Marks) Answer {
	var exact, receipt string
	if s.RequestID != "" || s.failed.outcome == Ask {
		exact = string(s.args.canonical(nil))
	}
	if s.RequestID != "" {
		receipt = s.key("request", s.Conversation, s.RequestID, exact)
		if rule, ok := m.Get(receipt); ok {
			return passed(string(rule))
		}
	}
	if s.failed.outcome == Deny {
		return s.failed.answer(s.Tool)
	}
	claims := make([]string, len(s.deeds))
	for i, deed := range s.deeds {
		claims[i] = s.key("deed", deed)
		if _, done := m.Get(claims[i]); done || slices.Contains(claims[:i], claims[i]) {
			return refusal{Deny, "once", "it may run only once for the same " + strings.Join(s.once, " and ") + ", and this would be the second time",
				"Do not repeat it. If you never saw the first result, tell the user to check it."}.answer(s.Tool)
		}
	}
	if s.failed.outcome == Ask {
		if a, approved := s.spendApproval(m, exact); !approved {
			return a
		}
	}
	for _, claim := range claims {
		m.Put(claim, nil)
	}
	if receipt != "" {
		m.Put(receipt, []byte(s.failed.rule))
	}
	return passed(s.failed.rule)
}

func passed(overridden string) Answer {
	if overridden == "" {
		return Answer{}
	}
	return Answer{Rule: overridden, Reason: "A person approved this call."}
}

// spendApproval derives the id from the call and from how many approvals of it
// were spent, so asking again gives the same id until that one is used.
func (s *settlement) spendApproval(m Marks, exact string) (Answer, bool) {
	counter := s.key("approvals", s.Conversation, exact)
	spent, _ := m.Get(counter)
	id := s.key("approval", counter, string(spent))
	if subtle.ConstantTimeCompare([]byte(id), []byte(s.Approval)) == 1 {
		n, _ := strconv.Atoi(string(spent))
		m.Put(counter, []byte(strconv.Itoa(n+1)))
		return Answer{}, true
	}
	if s.Unattended {
		s.failed.outcome, id = Deny, ""
	}
	a := s.failed.answer(s.Tool)
	a.Approval = id
	return a, false
}
