package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// ErrOverBudget is wrapped by the error of a reservation that a cap refused.
var ErrOverBudget = errors.New("over budget")

// A Reservation asks to hold money for a call. Amounts are in nano-dollars.
type Reservation struct {
	ThreadID string
	NanoUSD  int64         // the most that the call may cost
	TaskCap  int64         // for the task's whole life; zero means none
	DayCap   int64         // for all tasks in one UTC day; zero means none
	TTL      time.Duration // how long to hold it, at least, if no charge comes; zero means ten minutes
	// Agent, if set, leaves what other agents spend out of the caps.
	Agent string
	// Tags are added to the task's, and pass to the charge that settles it.
	Tags Tags
	// TagCaps, by a tag's name, cap each of that tag's values.
	TagCaps map[string]TagCap
}

// A TagCap caps the spending on one value of a tag, in a UTC day and month. Zero means none.
type TagCap struct{ Day, Month int64 }

// Reserve holds money against the caps, atomically among all who share the
// store, and returns the id that the call's [Charge] should carry.
//
// On any error the call must not be made. If a cap refused it, the error wraps
// [ErrOverBudget] and the task is parked. A stuck store refuses and parks nothing.
func (l *Ledger) Reserve(ctx context.Context, r Reservation) (id string, err error) {
	least := min(r.NanoUSD, r.TaskCap, r.DayCap, int64(r.TTL))
	for _, c := range r.TagCaps {
		least = min(least, c.Day, c.Month)
	}
	if least < 0 {
		return "", errors.New("a reservation's amount, caps and TTL cannot be negative")
	}
	held := &reserved{id: rand.Text(), thread: cleanID(r.ThreadID), agent: cleanName(r.Agent), tags: r.Tags.clean(), amount: min(r.NanoUSD, maxNanoUSD)}
	if err := l.catchUp(ctx); err != nil { // A budget depends on the charges before it.
		return "", fmt.Errorf("the ledger is unavailable: %w", err)
	}
	if held.thread, err = l.Shared().Of(confinedIn(ctx)).TaskID(ctx, held.thread); err != nil {
		return "", err
	}
	if len(r.TagCaps) > 0 && held.thread != "" {
		err := l.read(ctx, func(tx *ledgerdb.Tx) {
			held.tags = decodeTags(tx.Text(`SELECT tags FROM tollhouse_tasks WHERE thread_id = ?`, held.thread)).with(held.tags)
		})
		if err != nil {
			return "", err
		}
	}
	now := time.Now().UTC()
	held.expires = expiry(now, cmp.Or(r.TTL, 10*time.Minute))
	caps, locks := r.caps(held, now), []string{}
	for _, c := range caps {
		locks = append(locks, budgetLock+held.agent+" "+c.pot)
	}
	err = l.transact(ctx, locks, func(tx *ledgerdb.Tx) error {
		if err := checkCaps(tx, caps, held, now); err != nil {
			return err
		}
		g := newGroup(tx)
		g.reserve(held)
		g.saveHolds()
		return nil
	})
	if err == nil {
		l.sweep(now)
		return held.id, nil
	}
	if errors.Is(err, ErrOverBudget) && held.thread != "" {
		l.record(ctx, &change{Thread: cleanID(r.ThreadID), Park: true, End: &End{Status: Parked, Note: err.Error(), Agent: held.agent}}, 0, false)
	}
	return "", err
}

// expiry rounds up by a sixteenth of ttl at most. Reservations then expire in
// a few batches, and their sums can be read in place of them.
func expiry(now time.Time, ttl time.Duration) int64 {
	us := ttl.Microseconds()
	grain := int64(1) << max(bits.Len64(uint64(us))-5, 0)
	return (now.UnixMicro() + us + grain - 1) / grain * grain
}

// Release gives back a reservation whose call was never made or cost nothing.
// It is recorded like a charge, so it never fails.
func (l *Ledger) Release(ctx context.Context, id string) (committed bool) {
	return id != "" && l.record(ctx, &change{Reservation: cleanID(id)}, 0, false)
}

// reserved is a reservation as it is stored.
type reserved struct {
	id, thread, agent string
	tags              Tags
	amount, expires   int64
}

// A pot names what one cap is for: a task, the day, or a tag's value.
const dayPot = "day"

func taskPot(thread string) string     { return "task " + thread }
func tagPot(name, value string) string { return "tag " + strconv.Itoa(len(name)) + " " + name + value }

type holdKey struct {
	pot     string
	expires int64
	agent   string
}

func (g *group) reserve(r *reserved) {
	g.tx.Exec(`INSERT INTO tollhouse_reserved VALUES (?, ?, ?, ?, ?, ?)`, r.id, r.thread, r.agent, r.tags.encode(), r.amount, r.expires)
	g.hold(r, 1)
}

// settle ends a reservation. What it returns is filled in by the next Sync, if there was one.
func (g *group) settle(where string, args ...any) *reserved {
	r := &reserved{}
	g.tx.QueryLater(func(row ledgerdb.Row) {
		*r = reserved{row.Text(), row.Text(), row.Text(), decodeTags(row.Text()), row.Int(), row.Int()}
		g.hold(r, -1)
	}, `DELETE FROM tollhouse_reserved WHERE `+where+` RETURNING id, thread_id, agent, tags, nano_usd, expires_at`, args...)
	return r
}

func (g *group) hold(r *reserved, sign int64) {
	pots := []string{dayPot, taskPot(r.thread)}
	for name, value := range r.tags {
		pots = append(pots, tagPot(name, value))
	}
	for _, pot := range pots {
		g.holds[holdKey{pot, r.expires, r.agent}] += sign * r.amount
	}
}

func (g *group) saveHolds() {
	order := func(a, b holdKey) int {
		return cmp.Or(cmp.Compare(a.pot, b.pot), cmp.Compare(a.expires, b.expires), cmp.Compare(a.agent, b.agent))
	}
	for _, k := range slices.SortedFunc(maps.Keys(g.holds), order) {
		g.tx.Exec(`INSERT INTO tollhouse_holds AS t VALUES (?, ?, ?, ?) ON CONFLICT (pot, expires_at, agent)
			DO UPDATE SET nano_usd = t.nano_usd + excluded.nano_usd`, k.pot, k.expires, k.agent, g.holds[k])
	}
}

// sweep has expired reservations removed, once a minute. They stay an hour, for
// a late charge that has no price of its own.
func (l *Ledger) sweep(now time.Time) {
	if minute := now.Unix() / 60; l.swept.Swap(minute) != minute {
		before := now.Add(-time.Hour).UnixMicro()
		l.enqueue(&event{lock: budgetLock + "sweep", apply: func(g *group) {
			g.tx.Exec(`DELETE FROM tollhouse_reserved WHERE expires_at < ?`, before)
			g.tx.Exec(`DELETE FROM tollhouse_holds WHERE expires_at < ?`, before)
		}})
	}
}
