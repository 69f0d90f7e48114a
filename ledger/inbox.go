package ledger

import (
	"context"
	"encoding/json"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

const (
	reviewLock = "review "
	// eraseInterval is how often a writer looks for held text whose time is up.
	eraseInterval = time.Minute
)

// Inbox is what a ledger keeps for reviewers: what was stopped, and what they
// cleared. A program that only records has no use for it.
type Inbox struct{ l *Ledger }

// Inbox returns the ledger's reviews and clearances.
func (l *Ledger) Inbox() Inbox { return Inbox{l} }

// The states of a review that the ledger itself acts on.
const (
	ReviewPending    = "pending"
	ReviewExpired    = "expired" // pending, and past its time; never stored
	ReviewFalseAlarm = "false_alarm"
	ReviewCleared    = "cleared" // by the answer to another with the same passages
)

// A Review is a text or a call that was stopped, and what became of it.
type Review struct {
	Seq          int64     `json:"-"`
	ID           string    `json:"id"`
	Kind         string    `json:"kind"`
	State        string    `json:"state"`
	Agent        string    `json:"agent,omitempty"`
	ThreadID     string    `json:"thread_id,omitempty"`
	Conversation string    `json:"conversation_id,omitempty"`
	Boundary     string    `json:"boundary,omitempty"`
	Stop         string    `json:"stop,omitempty"`
	At           time.Time `json:"at,omitzero"`
	// Expires ends the time in which it can be answered, and an approval used.
	Expires time.Time `json:"expires,omitzero"`
	EraseAt time.Time `json:"erase_at,omitzero"`
	Times   int64     `json:"times,omitempty"` // that it was stopped
	// Likeness is the same for texts in which the same passages were flagged.
	Likeness string `json:"likeness,omitempty"`
	// Sealed is from [Inbox.Seal]. It is nil from EraseAt on.
	Sealed []byte `json:"sealed,omitempty"`

	Key        string    `json:"key,omitempty"` // of the visit
	Class      string    `json:"cls,omitempty"`
	ToolCallID string    `json:"tool_call_id,omitempty"`
	Action     string    `json:"action,omitempty"`
	Mode       string    `json:"mode,omitempty"`
	Rule       string    `json:"rule,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	By         string    `json:"answered_by,omitempty"`
	AnsweredAt time.Time `json:"answered_at,omitzero"`
	Note       string    `json:"note,omitempty"`
}

const reviewColumns = `id, kind, state, agent, thread_id, conversation_id, boundary, stop, held_at, expires_at, erase_at, times, likeness, detail, sealed`

const insertReview = `INSERT INTO tollhouse_reviews AS r (` + reviewColumns + `) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`

func (r *Review) clean() {
	for _, s := range []*string{&r.ID, &r.ThreadID, &r.Conversation, &r.Key, &r.ToolCallID, &r.Rule} {
		*s = cleanID(*s)
	}
	for _, s := range []*string{&r.Agent, &r.Boundary, &r.By} {
		*s = cleanName(*s)
	}
	r.Reason, r.Note = cleanText(r.Reason, maxID), cleanText(r.Note, 4*maxID)
}

func (r *Review) values() []any {
	detail, _ := json.Marshal(Review{ // It has no number that JSON lacks.
		ID: r.ID, Kind: r.Kind, Key: r.Key, Class: r.Class, ToolCallID: r.ToolCallID, Action: r.Action, Mode: r.Mode,
		Rule: r.Rule, Reason: r.Reason, By: r.By, AnsweredAt: r.AnsweredAt, Note: r.Note,
	})
	var sealed any
	if len(r.Sealed) > 0 && time.Now().Before(r.EraseAt) {
		sealed = r.Sealed
	}
	return []any{r.ID, r.Kind, r.State, r.Agent, r.ThreadID, r.Conversation, r.Boundary, r.Stop,
		r.At.UnixMicro(), r.Expires.UnixMicro(), r.EraseAt.UnixMicro(), max(r.Times, 1), r.Likeness, string(detail), sealed}
}

const selectReviews = `SELECT review_id, ` + reviewColumns + ` FROM tollhouse_reviews`

func scanReview(row ledgerdb.Row) Review {
	r := Review{Seq: row.Int(), ID: row.Text(), Kind: row.Text(), State: row.Text(), Agent: row.Text(), ThreadID: row.Text(),
		Conversation: row.Text(), Boundary: row.Text(), Stop: row.Text(), At: fromMicros(row.Int()), Expires: fromMicros(row.Int()),
		EraseAt: fromMicros(row.Int()), Times: row.Int(), Likeness: row.Text()}
	state := r.State
	_ = json.Unmarshal([]byte(row.Text()), &r) // Damaged detail must not hide the rest.
	now := time.Now()
	if r.State = state; state == ReviewPending && !now.Before(r.Expires) {
		r.State = ReviewExpired
	}
	if now.Before(r.EraseAt) {
		r.Sealed = row.Bytes()
	}
	return r
}

// Hold queues a review, as the recorder does a row, and does not wait. If the
// ledger has it already, that one only counts one more time.
func (in Inbox) Hold(ctx context.Context, r Review) {
	r.clean()
	in.l.record(ctx, &change{At: r.At, Review: &r}, len(r.Sealed)+maxID, true)
}

// keepReview replaces a review that was erased, was cleared in vain, or named no conversation.
func (g *group) keepReview(r *Review) {
	g.tx.Exec(`DELETE FROM tollhouse_reviews WHERE id = ? AND state <> ? AND (erase_at <= ? OR state = ? OR state = ? AND conversation_id = '' AND ? = 1)`,
		r.ID, ReviewFalseAlarm, time.Now().UnixMicro(), ReviewCleared, ReviewPending, count(r.Conversation != ""))
	g.tx.Exec(insertReview+` ON CONFLICT (id) DO UPDATE SET times = r.times + 1`, r.values()...)
}

// Update has fn change a review, alone among all who share the store. One that
// is absent has no State. Nothing is stored unless fn returns true.
func (in Inbox) Update(ctx context.Context, id string, fn func(*Review) (changed bool)) error {
	return in.update(ctx, id, nil, func(_ *ledgerdb.Tx, r *Review) bool { return fn(r) })
}

func (in Inbox) update(ctx context.Context, id string, locks []string, fn func(*ledgerdb.Tx, *Review) bool) error {
	id = cleanID(id)
	if err := in.l.Shared().settle(ctx, reviewLock+id); err != nil {
		return err
	}
	return in.l.transact(ctx, append(locks, reviewLock+id), func(tx *ledgerdb.Tx) error {
		r := Review{ID: id}
		tx.Query(func(row ledgerdb.Row) { r = scanReview(row) }, selectReviews+` WHERE id = ?`, id)
		was := r.At
		if tx.Err() != nil || !fn(tx, &r) {
			return nil
		}
		if r.clean(); r.State == ReviewExpired {
			r.State = ReviewPending
		}
		if !r.At.Equal(was) { // Asked anew, it is the newest.
			tx.Exec(`DELETE FROM tollhouse_reviews WHERE id = ?`, id)
		}
		tx.Exec(insertReview+` ON CONFLICT (id) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at, detail = excluded.detail`, r.values()...)
		ledgerdb.Rollups{}.Save(tx)
		tx.Durable()
		return nil
	})
}

// A ReviewQuery selects reviews. Zero fields select everything.
type ReviewQuery struct {
	ID, Kind, State, Agent, ThreadID, Boundary, Stop string
	Before                                           int64 // the Seq of the last review of the previous page
	Limit                                            int   // zero means 50; at most 200
}

func (q ReviewQuery) filter() (f filter) {
	state, now := q.State, time.Now().UnixMicro()
	f.add(state == ReviewPending, `expires_at > ?`, now)
	if f.add(state == ReviewExpired, `expires_at <= ?`, now); state == ReviewExpired {
		state = ReviewPending
	}
	for _, c := range [][2]string{{"id", cleanID(q.ID)}, {"kind", cleanName(q.Kind)}, {"state", cleanName(state)}, {"agent", cleanName(q.Agent)},
		{"thread_id", cleanID(q.ThreadID)}, {"boundary", cleanName(q.Boundary)}, {"stop", cleanName(q.Stop)}} {
		f.add(c[1] != "", c[0]+` = ?`, c[1])
	}
	f.add(q.Before > 0, `review_id < ?`, q.Before)
	return f
}

// read is for the tables that version 1 lacks.
func (in Inbox) read(ctx context.Context, fn func(*ledgerdb.Tx)) error {
	return in.l.read(ctx, func(tx *ledgerdb.Tx) {
		if tx.Current() {
			fn(tx)
		}
	})
}

// Reviews returns a page of reviews, newest first.
func (in Inbox) Reviews(ctx context.Context, q ReviewQuery) (page []Review, err error) {
	f := q.filter()
	err = in.read(ctx, func(tx *ledgerdb.Tx) {
		page = ledgerdb.All(tx, scanReview, selectReviews+` WHERE review_id IN (SELECT review_id FROM tollhouse_reviews WHERE 1 = 1`+f.sql+
			` ORDER BY review_id DESC LIMIT ?) ORDER BY review_id DESC`, append(f.args, pageSize(q.Limit, 50, 200))...)
	})
	return page, err
}

// Count returns how many reviews a query selects.
func (in Inbox) Count(ctx context.Context, q ReviewQuery) (n int64, err error) {
	f := q.filter()
	err = in.read(ctx, func(tx *ledgerdb.Tx) {
		n = tx.Int(`SELECT COUNT(*) FROM tollhouse_reviews WHERE 1 = 1`+f.sql, f.args...)
	})
	return n, err
}

// States returns the stored state of each review that exists.
func (in Inbox) States(ctx context.Context, ids []string) (map[string]string, error) {
	states := map[string]string{}
	return states, in.glance(ctx, func(tx *ledgerdb.Tx) {
		tx.QueryEach(func(r ledgerdb.Row) { id := r.Text(); states[id] = r.Text() }, `SELECT id, state FROM tollhouse_reviews WHERE id = ?`, ids)
		tx.Sync()
	})
}

// glance is read for a caller on an agent's path. It waits for no row in the queue, nor for a store that is down.
func (in Inbox) glance(ctx context.Context, fn func(*ledgerdb.Tx)) error {
	return in.l.Shared().read(ctx, "", func(tx *ledgerdb.Tx) {
		if tx.Current() {
			fn(tx)
		}
	})
}

// Trace queues a sealed note on what a conversation has read, to be erased like held text.
func (in Inbox) Trace(conversation string, sealed []byte, eraseAt time.Time) {
	in.l.enqueue(&event{size: len(sealed), apply: func(g *group) {
		g.tx.Exec(`INSERT INTO tollhouse_traces (conversation_id, read_at, erase_at, sealed) VALUES (?, ?, ?, ?)`,
			cleanID(conversation), time.Now().UnixMicro(), eraseAt.UnixMicro(), sealed)
	}})
}

// Traces returns a conversation's last 200 notes, newest first.
func (in Inbox) Traces(ctx context.Context, conversation string) (all [][]byte, err error) {
	err = in.read(ctx, func(tx *ledgerdb.Tx) {
		all = ledgerdb.All(tx, ledgerdb.Row.Bytes, `SELECT sealed FROM tollhouse_traces WHERE conversation_id = ? AND erase_at > ? ORDER BY trace_id DESC LIMIT 200`,
			cleanID(conversation), time.Now().UnixMicro())
	})
	return all, err
}

// erase removes the held text whose time is up. A writer does so when it starts, and then each minute.
func erase(tx *ledgerdb.Tx) {
	now := time.Now().UnixMicro()
	tx.Exec(`UPDATE tollhouse_reviews SET sealed = NULL WHERE sealed IS NOT NULL AND erase_at <= ?`, now)
	tx.Exec(`DELETE FROM tollhouse_traces WHERE erase_at <= ?`, now)
}

func (l *Ledger) keepErasing(ctx context.Context) {
	for ticks := time.Tick(eraseInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			// If this fails the next round tries again, and no read returns the text meanwhile.
			_ = l.db.Do(ctx, ledgerdb.Plan{Mode: ledgerdb.Write, Locks: []string{taskLock}, Limit: eraseInterval / 2}, func(tx *ledgerdb.Tx) error {
				erase(tx)
				return nil
			})
		}
	}
}

// Closed is closed when the ledger is.
func (in Inbox) Closed() <-chan struct{} { return in.l.stopped }
