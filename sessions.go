package tollhouse

import (
	"context"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// currentSession returns a crossing's session, wherever it is kept.
func (f *Firewall) currentSession(_ context.Context, c *crossing) Session {
	if c.Conversation != "" {
		session, _ := f.sessions.load(c.Conversation)
		return session
	}
	if c.Session != nil {
		return *c.Session
	}
	return Session{}
}

// updateSession applies a change to a crossing's session and returns the result.
func (f *Firewall) updateSession(ctx context.Context, c *crossing, change func(Session) Session) Session {
	if c.Conversation != "" {
		return f.sessions.update(c.Conversation, change)
	}
	return change(f.currentSession(ctx, c))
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
