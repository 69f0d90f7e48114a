package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/tollhouse/tollhouse/internal/ledgerdb"
)

const maxSession = 32 << 20

func (l inside) Conversation(ctx context.Context, id string) (session []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestTurn)
	defer cancel()
	// While writes fail, the stored session may lack what has happened since.
	if l.Stats().Err != nil {
		if err := l.catchUp(ctx); err != nil {
			return nil, fmt.Errorf("the ledger is unavailable: %w", err)
		}
	}
	err = l.db.Do(ctx, ledgerdb.Plan{}, func(tx *ledgerdb.Tx) error {
		ready, err := tx.Ready()
		if ready {
			session = loadSession(tx, cleanID(id))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the ledger: %w", err)
	}
	return session, nil
}

func loadSession(tx *ledgerdb.Tx, id string) (session []byte) {
	tx.Query(func(r ledgerdb.Row) { session = append([]byte{}, r.Bytes()...) },
		`SELECT session FROM tollhouse_conversations WHERE conversation_id = ?`, id)
	return session
}

func (l inside) UpdateConversation(ctx context.Context, id string, change func(session []byte) ([]byte, error)) error {
	id = cleanID(id)
	return l.transact(ctx, ledgerdb.Write, "conversation "+id, func(tx *ledgerdb.Tx) error {
		session := loadSession(tx, id)
		if tx.Err() != nil {
			return tx.Err()
		}
		session, err := change(session)
		if err != nil {
			return err
		}
		if len(session) > maxSession {
			return fmt.Errorf("a session of %d bytes is over the limit of 32 MiB", len(session))
		}
		tx.Exec(`INSERT INTO tollhouse_conversations VALUES (?, ?, ?) ON CONFLICT (conversation_id)
			DO UPDATE SET session = excluded.session, updated_at = excluded.updated_at`, id, session, time.Now().UnixMicro())
		return nil
	})
}
