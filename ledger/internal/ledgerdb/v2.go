package ledgerdb

import (
	"slices"
	"strings"
)

// addAgents takes the schema to version 2.
//
// Version 1 inserts into several tables without naming their columns. Those
// must gain none while its replicas may be running, so reservations get a new table.
func addAgents(tx *Tx) error {
	tx.addColumns("tollhouse_tasks", "agent {text}", "tags {text}", "note {text}", "revision {count}", "revised {text}", "shelf {count}")
	if !tx.Has("tollhouse_shelves") { // It may have been dropped.
		tx.Exec(`UPDATE tollhouse_tasks SET shelf = 0 WHERE shelf <> 0`)
	}
	tx.addColumns("{charges}", "agent {text}", "tags {text}", "tallied {count}")
	fresh := !slices.Contains(tx.Columns("tollhouse_decisions"), "outcome")
	tx.addColumns("tollhouse_decisions", "agent {text}", "outcome {text}")
	tx.run(schema2)
	if fresh {
		tx.Exec(`UPDATE tollhouse_decisions SET outcome = ` + olderOutcome + ` WHERE verdict IN ('block', 'review')`)
		tx.Exec(`INSERT INTO tollhouse_rollups (kind, name, v0) SELECT 'outcome', name, COUNT(*) FROM (SELECT CAST(100000 + decided_at / 86400000000 AS TEXT) || '` +
			separator + `' || ` + strings.Join(strings.Fields("agent boundary class category verdict mode outcome"), ` || '`+separator+`' || `) +
			` AS name FROM tollhouse_decisions) AS named WHERE 1 = 1 GROUP BY name ON CONFLICT DO NOTHING`)
	}
	return nil
}

// olderOutcome works out the outcome of a decision that version 1 wrote.
const olderOutcome = `CASE WHEN action = 'ask' THEN 'held' WHEN verdict = 'block' AND category = 'action' THEN 'refused'
	WHEN verdict = 'block' THEN 'attack' WHEN verdict <> 'review' OR action IN ('pass', '') THEN ''
	WHEN detail LIKE '%"cause":"doubt"%' THEN 'doubt' ELSE 'outage' END`

// A task's revision counts the changes to its visits, and revised lists the latest.
//
// An agent's running tasks are indexed without their time, which each write changes.
//
// tollhouse_costs sums the charges that are tallied. Its day counts from 1970,
// or is -1 for all time. spent is what counts against a cap, which pruning leaves.
//
// tollhouse_holds sums the open reservations that count against one cap and expire together.
const schema2 = `
CREATE INDEX IF NOT EXISTS tollhouse_tasks_agent ON tollhouse_tasks (agent, state, updated_at, thread_id) WHERE agent <> '' AND state <> 'running';
CREATE INDEX IF NOT EXISTS tollhouse_tasks_running ON tollhouse_tasks (agent, state) WHERE agent <> '' AND state = 'running';
CREATE INDEX IF NOT EXISTS tollhouse_tasks_shelf ON tollhouse_tasks (shelf, state);
CREATE TABLE IF NOT EXISTS tollhouse_shelves (
	segment BIGINT NOT NULL, shelf BIGINT NOT NULL, bits {blob}, PRIMARY KEY (segment, shelf)) {clustered};

CREATE INDEX IF NOT EXISTS tollhouse_charges_time ON {charges} (thread_id, charged_at, nano_usd);
CREATE INDEX IF NOT EXISTS tollhouse_finished ON task_transitions (thread_id, parent, transition_id) WHERE exited_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS tollhouse_decisions_agent ON tollhouse_decisions (agent, decision_id) WHERE agent <> '';
CREATE INDEX IF NOT EXISTS tollhouse_charges_untallied ON {charges} (tallied) WHERE tallied <> 1;

CREATE TABLE IF NOT EXISTS tollhouse_costs (
	dimension TEXT NOT NULL, day BIGINT NOT NULL, name TEXT NOT NULL, agent TEXT NOT NULL,
	nano_usd {count}, charges {count}, unpriced {count}, spent {count}, PRIMARY KEY (dimension, day, name, agent)) {clustered};

CREATE TABLE IF NOT EXISTS tollhouse_reserved (
	id TEXT PRIMARY KEY, thread_id {text}, agent {text}, tags {text}, nano_usd {count}, expires_at {count}) {clustered};
CREATE TABLE IF NOT EXISTS tollhouse_holds (
	pot TEXT NOT NULL, expires_at BIGINT NOT NULL, agent TEXT NOT NULL, nano_usd {count}, PRIMARY KEY (pot, expires_at, agent)) {clustered};

CREATE INDEX IF NOT EXISTS tollhouse_decisions_outcome ON tollhouse_decisions (decision_id, outcome) WHERE outcome <> '';
CREATE TABLE IF NOT EXISTS tollhouse_reviews (
	review_id {serial}, id TEXT NOT NULL UNIQUE, kind {text}, state {text}, agent {text}, thread_id {text}, conversation_id {text}, boundary {text},
	stop {text}, held_at {count}, expires_at {count}, erase_at {count}, times {count}, likeness {text}, detail {text}, sealed {blob});
CREATE INDEX IF NOT EXISTS tollhouse_reviews_state ON tollhouse_reviews (state, expires_at, kind);
CREATE INDEX IF NOT EXISTS tollhouse_reviews_alike ON tollhouse_reviews (likeness) WHERE likeness <> '';
CREATE INDEX IF NOT EXISTS tollhouse_reviews_sealed ON tollhouse_reviews (erase_at) WHERE sealed IS NOT NULL;
CREATE TABLE IF NOT EXISTS tollhouse_traces (trace_id {serial}, conversation_id {text}, read_at {count}, erase_at {count}, sealed {blob});
CREATE INDEX IF NOT EXISTS tollhouse_traces_conversation ON tollhouse_traces (conversation_id, trace_id);
CREATE INDEX IF NOT EXISTS tollhouse_traces_erase ON tollhouse_traces (erase_at);
CREATE TABLE IF NOT EXISTS tollhouse_clearances (
	id TEXT PRIMARY KEY, agent {text}, boundary {text}, answered_by {text}, answered_at {count}, note {text});
CREATE TABLE IF NOT EXISTS tollhouse_cleared (print TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (print, id)) {clustered};
CREATE INDEX IF NOT EXISTS tollhouse_cleared_id ON tollhouse_cleared (id);
CREATE TABLE IF NOT EXISTS tollhouse_access (
	name TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, role {text}, agent {text}, created_at {count})`

// SumCharges is a query for the rows of tollhouse_costs that stand for the
// charges that meet a condition, and have neither agent nor tags.
func SumCharges(charges, where string) string {
	var parts []string
	for _, name := range [][2]string{{"model", "c.model"}, {"phase", "COALESCE(v.to_phase, '')"}} {
		for _, day := range []string{"c.charged_at / 86400000000", "c.charged_at * 0 - 1"} {
			parts = append(parts, `SELECT '`+name[0]+`' AS dimension, `+day+` AS day, `+name[1]+` AS name, '' AS agent,
				CAST(COALESCE(SUM(c.nano_usd), 0) AS BIGINT) AS nano_usd, COUNT(*) AS charges, COUNT(*) - COUNT(c.nano_usd) AS unpriced,
				CAST(SUM(COALESCE(c.nano_usd, 0) + c.held_nano_usd) AS BIGINT) AS spent
				FROM `+charges+` c LEFT JOIN task_transitions v ON v.transition_id = c.transition_id WHERE `+where+` GROUP BY 2, 3`)
		}
	}
	return strings.Join(parts, ` UNION ALL `)
}

// older lets a reader that may not write, as of a backup, see version 1 as version 2.
type older struct {
	charges string
	views   *strings.Replacer
}

func (t *Tx) asVersion2() {
	charges := t.chargesTable()
	views := []string{"FROM tollhouse_costs", "FROM (" + SumCharges(charges, "1 = 1") + ") AS tollhouse_costs"}
	for table, columns := range map[string]string{
		"tollhouse_tasks":     `'' AS agent, '' AS tags, '' AS note`,
		charges:               `'' AS agent, '' AS tags, 1 AS tallied`,
		"tollhouse_decisions": `'' AS agent, ` + olderOutcome + ` AS outcome`,
	} {
		views = append(views, "FROM "+table, "FROM (SELECT *, "+columns+" FROM "+table+") AS "+table)
	}
	t.older = &older{charges, strings.NewReplacer(views...)}
}
