package tollhouse

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// currentSession returns a crossing's session, wherever it is kept.
func (f *Firewall) currentSession(ctx context.Context, c *crossing) Session {
	if c.Conversation == "" || f.stored == nil {
		return f.knownSession(c)
	}
	if !f.stored.away() {
		if session, err := f.stored.load(ctx, c.Conversation); err == nil || errors.Is(err, ErrNoConversation) {
			return session
		}
	}
	return wary(f.knownSession(c))
}

// knownSession is currentSession without a wait for the ledger.
func (f *Firewall) knownSession(c *crossing) Session {
	switch {
	case c.Session != nil:
		return *c.Session
	case c.Conversation == "":
		return Session{}
	case f.stored != nil:
		return f.stored.peek(c.Conversation)
	}
	session, _ := f.sessions.load(c.Conversation)
	return session
}

// updateSession applies a change to a crossing's session and returns the result.
func (f *Firewall) updateSession(ctx context.Context, c *crossing, change func(Session) Session) Session {
	switch {
	case c.Conversation == "":
		return change(f.knownSession(c))
	case f.stored == nil:
		return f.sessions.update(c.Conversation, change)
	}
	session, err := f.stored.update(ctx, c.Conversation, change)
	if err != nil {
		return wary(f.knownSession(c))
	}
	return session
}

// startRun pins a crossing's payload. It does not wait for the ledger, since
// log mode must not; the next read of the session does.
func (f *Firewall) startRun(ctx context.Context, c *crossing) {
	request, at := clip(c.Payload, maxPinned), c.at
	change := func(s Session) Session { return s.startRun(request, at) }
	switch {
	case c.Conversation == "":
		c.Session = new(change(f.knownSession(c)))
	case f.stored != nil:
		f.stored.push(c.Conversation, change)
	default:
		f.updateSession(ctx, c, change)
	}
}

// memorySessions keeps the most recently used sessions. Its lock is the one
// place where updates to a conversation are serialised.
type memorySessions struct {
	mu   sync.Mutex
	byID *simplelru.LRU[string, Session]
}

func newMemorySessions(size int) *memorySessions {
	byID, _ := simplelru.NewLRU[string, Session](size, nil) // It fails only for a size below one.
	return &memorySessions{byID: byID}
}

// load and update hand out copies, so that no caller shares a map with the store.
func (m *memorySessions) load(id string) (Session, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	session, ok := m.byID.Peek(id)
	return session.add(), ok
}

func (m *memorySessions) update(id string, change func(Session) Session) Session {
	m.mu.Lock()
	defer m.mu.Unlock()
	session, _ := m.byID.Peek(id)
	session = change(session)
	m.byID.Add(clip(id, maxID), session)
	return session.add()
}
