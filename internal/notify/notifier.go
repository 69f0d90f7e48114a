package notify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

const (
	// maxFresh bounds the notices that wait for their turn at the outbox.
	maxFresh = 4096
	// lookInterval is how often an idle process looks for stuck tasks, and for letters that others left.
	lookInterval = 30 * time.Second
	flushLimit   = attemptLimit + time.Second
	outboxKey    = "outbox"
)

// A Hook is one webhook.
type Hook struct {
	URL    *url.URL
	Secret string
	// On lists its events. Empty means all.
	On []string
}

// Config says whom to tell about one agent.
type Config struct {
	Hooks []Hook
	Agent string
	// Site is the dashboard's URL.
	Site string
	// StuckAfter is how long a running task may be silent.
	StuckAfter time.Duration
	// Ledger, if set, keeps the notices that are yet to be sent, for any process to send.
	Ledger *ledger.Ledger
	Log    *slog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
}

// A Notifier sends notices in the background. A nil one sends none.
type Notifier struct {
	couriers []*courier
	stop     context.CancelFunc
}

// Start returns a notifier that runs until Stop, or until its ledger is closed. With no hooks it returns nil.
func Start(cfg Config) *Notifier {
	if len(cfg.Hooks) == 0 {
		return nil
	}
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	ctx, stop := context.WithCancel(context.Background())
	n := &Notifier{stop: stop}
	for _, h := range cfg.Hooks {
		c := &courier{
			Config: cfg, Hook: h, wake: make(chan struct{}, 1), gone: make(chan struct{}),
			scope: fmt.Sprintf("notices to %.12x", sha256.Sum256(fmt.Appendf(nil, "%q %s %q", cfg.Agent, h.URL, h.On))),
		}
		n.couriers = append(n.couriers, c)
		go c.run(ctx)
	}
	return n
}

// Stop ends the background work.
func (n *Notifier) Stop() { n.stop() }

// Send returns at once.
func (n *Notifier) Send(notice Notice) {
	if n == nil {
		return
	}
	for _, c := range n.couriers {
		if c.wants(notice.Event) {
			notice.Agent = c.Agent
			c.hand(func() { c.fresh = append(c.fresh[:min(len(c.fresh), maxFresh)], notice) })
		}
	}
}

// Flush waits a few seconds at most until each notice that is due has had an
// attempt. Those that fail stay in the ledger, for whichever process runs next.
func (n *Notifier) Flush(ctx context.Context) {
	if n == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushLimit)
	defer cancel()
	n.drain(ctx)
}

func (n *Notifier) drain(ctx context.Context) {
	var all sync.WaitGroup
	for _, c := range n.couriers {
		done := make(chan struct{})
		c.hand(func() { c.flushing = append(c.flushing, done) })
		all.Go(func() {
			select {
			case <-done:
			case <-c.gone:
			case <-ctx.Done():
			}
		})
	}
	all.Wait()
}

// A courier serves one hook.
type courier struct {
	Config
	Hook
	scope      string
	wake, gone chan struct{}

	mu       sync.Mutex
	fresh    []Notice
	flushing []chan struct{}

	// local takes the notices that no ledger does.
	local   outbox
	failing bool
}

func (c *courier) wants(event string) bool { return len(c.On) == 0 || slices.Contains(c.On, event) }

func (c *courier) hand(change func()) {
	c.mu.Lock()
	change()
	c.mu.Unlock()
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *courier) run(ctx context.Context) {
	defer close(c.gone)
	var closed <-chan struct{}
	if c.Ledger != nil {
		closed = c.Ledger.Inbox().Closed()
	}
	interval, looked := min(lookInterval, max(c.StuckAfter/2, time.Second/10)), time.Time{}
	for {
		c.mu.Lock()
		flushing := c.flushing
		c.flushing = nil
		c.mu.Unlock()
		if now := c.Now(); now.Sub(looked) >= interval {
			looked = now
			c.findStuck(ctx, now)
		}
		pause := interval
		for _, shared := range []bool{true, false} {
			if next := c.deliver(ctx, shared); !next.IsZero() {
				pause = min(pause, max(next.Sub(c.Now()), time.Second/10))
			}
		}
		for _, done := range flushing {
			close(done)
		}
		select {
		case <-ctx.Done():
			return
		case <-closed:
			return
		case <-c.wake:
		case <-time.After(pause):
		}
	}
}

// change runs fn on the ledger's outbox, or on this process's own.
func (c *courier) change(ctx context.Context, shared, write bool, fn func(*outbox)) error {
	if !shared {
		fn(&c.local)
		return nil
	} else if c.Ledger == nil {
		return errors.New("there is no ledger")
	}
	use := func(m ledger.Marks) {
		var o outbox
		if stored, ok := m.Get(outboxKey); ok && json.Unmarshal(stored, &o) != nil {
			o = outbox{}
		}
		fn(&o)
		stored, _ := json.Marshal(o) // These fields always can be.
		m.Cache(outboxKey, stored)
	}
	if !write {
		return c.Ledger.Shared().ReadMarks(ctx, c.scope, use)
	}
	return c.Ledger.Shared().UpdateMarks(ctx, []string{c.scope}, func(m []ledger.Marks) error {
		use(m[0])
		return nil
	})
}

// file moves the fresh notices into an outbox.
func (c *courier) file(ctx context.Context) {
	c.mu.Lock()
	fresh := c.fresh
	c.fresh = nil
	c.mu.Unlock()
	add := func(o *outbox) {
		for _, n := range fresh {
			o.add(n, c.Site, c.Now())
		}
	}
	if len(fresh) > 0 && c.change(ctx, true, true, add) != nil {
		add(&c.local)
	}
}

// deliver sends what is due in one outbox, and returns when more will be.
func (c *courier) deliver(ctx context.Context, shared bool) (next time.Time) {
	for ctx.Err() == nil {
		c.file(ctx)
		now := c.Now()
		if c.change(ctx, shared, false, func(o *outbox) { next = o.next() }) != nil {
			return time.Time{}
		} else if next.IsZero() || next.After(now) {
			return next
		}
		var l letter
		var due bool
		err := c.change(ctx, shared, true, func(o *outbox) {
			o.sumUp(c.Agent, c.Site, now)
			l, due = o.take(now)
		})
		if err != nil || !due {
			return now.Add(time.Second)
		}
		pause, err := send(ctx, c.URL, cmp.Or(c.Secret, c.URL.String()), l, now)
		if err != nil && (!c.failing || pause == 0) {
			c.Log.Warn("a notice was not delivered", "cause", err, "retry", pause > 0)
		}
		c.failing = err != nil
		// If this fails the letter goes again after its lease, under the same id.
		_ = c.change(ctx, shared, true, func(o *outbox) { o.settle(l.ID, c.Now(), pause) })
	}
	return next
}

// findStuck reports each running task once, when it has been silent for too long.
func (c *courier) findStuck(ctx context.Context, now time.Time) {
	if c.Ledger == nil || !c.wants(Stuck) {
		return
	}
	since := now.Add(-c.StuckAfter - lifetime)
	if c.change(ctx, true, false, func(o *outbox) {
		since = slices.MaxFunc([]time.Time{since, o.Silent.Add(time.Microsecond)}, time.Time.Compare)
	}) != nil {
		return
	}
	tasks, _ := c.Ledger.Inbox().StuckTasks(ctx, c.Agent, c.StuckAfter, since)
	if len(tasks) == 0 {
		return
	}
	_ = c.change(ctx, true, true, func(o *outbox) { // The next look finds them again.
		for _, t := range tasks {
			if t.UpdatedAt.After(o.Silent) {
				o.add(Notice{Event: Stuck, Agent: c.Agent, ThreadID: t.ThreadID, Summary: "a running task has gone silent", Path: "/task?id=" + url.QueryEscape(t.ThreadID)}, c.Site, now)
			}
		}
		o.Silent = slices.MaxFunc([]time.Time{o.Silent, tasks[len(tasks)-1].UpdatedAt}, time.Time.Compare)
	})
}
