package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// An AccessKey lets its holder use a server. The ledger keeps only its hash.
type AccessKey struct {
	Name      string    `json:"name"`
	Role      string    `json:"role"`
	Agent     string    `json:"agent,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

const selectAccess = `SELECT name, role, agent, created_at FROM tollhouse_access`

func scanAccess(r ledgerdb.Row) AccessKey {
	return AccessKey{r.Text(), r.Text(), r.Text(), fromMicros(r.Int())}
}

// AddKey stores a key, unless its name is taken.
func (s Shared) AddKey(ctx context.Context, k AccessKey, hash string) error {
	return s.changeKeys(ctx, func(tx *ledgerdb.Tx) error {
		if tx.Int(`INSERT INTO tollhouse_access (name, hash, role, agent, created_at) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1`,
			cleanName(k.Name), hash, k.Role, cleanName(k.Agent), orNow(k.CreatedAt).UnixMicro()) == 0 {
			return fmt.Errorf("there is a key named %q already: revoke it, or choose another name", k.Name)
		}
		return nil
	})
}

// RevokeKey removes a key. It returns once the servers have had time to read
// the list again, so that no later outage brings the key back.
func (s Shared) RevokeKey(ctx context.Context, name string) error {
	err := s.changeKeys(ctx, func(tx *ledgerdb.Tx) error {
		if tx.Int(`DELETE FROM tollhouse_access WHERE name = ? RETURNING 1`, cleanName(name)) == 0 {
			return fmt.Errorf("there is no key named %.100q: see tollhouse key list", name)
		}
		return nil
	})
	if err == nil {
		select {
		case <-ctx.Done():
		case <-time.After(3 * keyListInterval):
		}
		s.l.listKeys(ctx)
	}
	return err
}

func (s Shared) changeKeys(ctx context.Context, fn func(*ledgerdb.Tx) error) error {
	if err := s.settle(ctx, ""); err != nil {
		return err
	}
	return s.l.transact(ctx, []string{"keys"}, func(tx *ledgerdb.Tx) error {
		tx.Durable()
		return fn(tx)
	})
}

// Keys lists the keys by name.
func (s Shared) Keys(ctx context.Context) (all []AccessKey, err error) {
	err = s.l.Inbox().read(ctx, func(tx *ledgerdb.Tx) { all = ledgerdb.All(tx, scanAccess, selectAccess+` ORDER BY name`) })
	return all, err
}

// FindKey returns the key that has a hash. If there is none, its name is empty.
// While the store is down it answers from the last list that was read, so that screening goes on.
func (s Shared) FindKey(ctx context.Context, hash string) (k AccessKey, err error) {
	if s.l.keyList.Load() == nil { // From now on the list is kept fresh.
		s.l.keyList.CompareAndSwap(nil, &keyList{})
		s.l.listKeys(ctx)
	}
	err = s.l.Inbox().glance(ctx, func(tx *ledgerdb.Tx) {
		tx.Query(func(r ledgerdb.Row) { k = scanAccess(r) }, selectAccess+` WHERE hash = ?`, hash)
	})
	if last := s.l.keyList.Load(); err != nil && time.Since(last.read) < keyListLife {
		if k, ok := last.byHash[hash]; ok {
			return k, nil
		}
	}
	return k, err
}

const (
	keyListInterval = time.Second / 2
	// keyListLife bounds how long a server that is cut off misses a revocation.
	keyListLife = 15 * time.Minute
)

// A keyList has the keys that were valid when it was read.
type keyList struct {
	byHash map[string]AccessKey
	read   time.Time
}

// listKeys does not wait for the writer, since a store that is full or locked can still be read.
func (l *Ledger) listKeys(ctx context.Context) {
	list := &keyList{map[string]AccessKey{}, time.Now()}
	err := l.db.Do(ctx, ledgerdb.Plan{Wait: longestTurn, Limit: longestTurn}, func(tx *ledgerdb.Tx) error {
		ready, err := tx.Ready()
		if ready && tx.Current() {
			tx.Query(func(r ledgerdb.Row) {
				hash := r.Text()
				list.byHash[hash] = scanAccess(r)
			}, `SELECT hash, name, role, agent, created_at FROM tollhouse_access`)
		}
		return err
	})
	if err == nil {
		l.keyList.Store(list)
	}
}

func (l *Ledger) keepListingKeys(ctx context.Context) {
	for ticks := time.Tick(keyListInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if l.keyList.Load() != nil {
				l.listKeys(ctx)
			}
		}
	}
}
