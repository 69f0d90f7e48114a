package state

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tollhouse/tollhouse/ledger"
)

// stored keeps sessions in a ledger, whose queue puts changes in order and
// holds them through an outage.
type stored[S any] struct {
	ledger *ledger.Ledger
	shared ledger.Shared
	form   Form[S]
	// last holds what this process last wrote, with the pinned request.
	last *memory[S]
	// written spares decoding a session that nobody else has changed since.
	written *lru.Cache[string, encoding[S]]

	mu     sync.Mutex
	latest *simplelru.LRU[string, *change[S]]
}

type encoding[S any] struct {
	sum     [sha256.Size]byte
	session S
	// shared says that another process was seen to change the session.
	shared bool
}

type change[S any] struct {
	*ledger.Pending
	view   S // the last known session with the queued changes applied
	result S
}

// peek returns what this process knows, without asking the ledger.
func (s *stored[S]) peek(id string) S {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view(id)
}

func (s *stored[S]) view(id string) S {
	if c, ok := s.latest.Peek(id); ok && !c.Done() {
		return s.form.Copy(c.view)
	}
	session, _ := s.last.load(id)
	return session
}

func (s *stored[S]) load(ctx context.Context, id string) (none S, _ error) {
	data, err := s.shared.Session(ctx, id)
	if err != nil {
		return none, err
	}
	if data == nil {
		return none, ErrAbsent
	}
	return s.decode(id, data)
}

// down reports whether asking the ledger would only mean waiting for it.
func (s *stored[S]) down() bool { return s.ledger.Stats().Err != nil }

func (s *stored[S]) decode(id string, data []byte) (none S, _ error) {
	if data == nil {
		return none, nil
	}
	if own, ok := s.written.Peek(id); ok && own.sum == sha256.Sum256(data) {
		return s.form.Copy(own.session), nil
	}
	// Changes that their process could not make follow the session, a line each.
	data, late, _ := bytes.Cut(data, []byte("\n"))
	var session S
	var err error
	if len(data) > 0 || len(late) == 0 {
		last, _ := s.last.load(id)
		session, err = s.form.Decode(data, last)
	}
	for note := range bytes.Lines(late) {
		if err == nil {
			session, err = s.form.Replay(session, note)
		}
	}
	if errors.Is(err, ErrNewer) {
		return none, err
	} else if err != nil {
		return none, fmt.Errorf("%w: reset the conversation", ErrDamaged)
	}
	return session, nil
}

// push queues a change without waiting.
func (s *stored[S]) push(id string, next Change[S]) *change[S] {
	s.mu.Lock()
	defer s.mu.Unlock()
	id = strings.Clone(id)
	c := &change[S]{view: next.Apply(s.view(id))}
	c.Pending = s.shared.QueueSession(id, s.form.Note(next), func(data []byte) ([]byte, error) {
		session, unread := s.decode(id, data)
		if unread != nil {
			session, _ = s.last.load(id)
			session = s.form.Wary(session)
		}
		c.result = s.last.update(id, func(S) S { return next.Apply(session) })
		if errors.Is(unread, ErrNewer) {
			return data, nil // A newer replica still needs it.
		}
		own, wrote := s.written.Peek(id)
		shared := own.shared || wrote && own.sum != sha256.Sum256(data)
		data, read, err := s.form.Encode(c.result)
		if err == nil {
			s.written.Add(id, encoding[S]{sha256.Sum256(data), read, shared})
		}
		return data, err
	})
	s.latest.Add(id, c)
	return c
}

// update applies a change. If it returns an error, the change may land later.
func (s *stored[S]) update(ctx context.Context, id string, next Change[S]) (none S, _ error) {
	c := s.push(id, next)
	if s.down() {
		return none, ledger.ErrQueued
	}
	if err := c.Wait(ctx); err != nil {
		return none, err
	}
	return s.form.Copy(c.result), nil
}
