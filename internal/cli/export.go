package cli

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/ledger"
)

func init() { register(newExportCommand) }

func newExportCommand(a *app) *cobra.Command {
	var format, kind, since string
	cmd := &cobra.Command{
		Use:   "export [THREAD_ID]",
		Short: "Print the ledger as JSON Lines or CSV",
		Long: `Print the visits, charges, decisions and gaps of the whole ledger, or of one task.
A visit's cost is the sum of its charges, so add up one type only.`,
		Example: "  tollhouse export > ledger.jsonl\n  tollhouse export --format csv --type charge --since 30d > charges.csv",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if format != "jsonl" && format != "csv" || format == "csv" && a.json {
				return fmt.Errorf("--format is %.40q: use jsonl, or csv without --json", format)
			}
			if !slices.Contains([]string{"", "visit", "charge", "decision", "gap"}, kind) {
				return fmt.Errorf("--type is %.40q: use visit, charge, decision or gap", kind)
			}
			records, err := a.selectRecords(cmd, args, since)
			if err != nil {
				return err
			}
			return a.export(records, kind, format == "csv")
		},
	}
	cmd.Flags().StringVar(&format, "format", "jsonl", "`FORMAT` to print: jsonl or csv")
	cmd.Flags().StringVar(&kind, "type", "", "print only this `TYPE`: visit, charge, decision or gap")
	cmd.Flags().StringVar(&since, "since", "", "print only what began within this `AGE`, such as 30d, or since a date, such as 2026-01-31")
	return cmd
}

func (a *app) selectRecords(cmd *cobra.Command, args []string, since string) (iter.Seq2[ledger.Record, error], error) {
	var q ledger.ExportQuery
	if since != "" {
		var err error
		if q.Since, err = parseCutoff("--since", since, time.Now()); err != nil {
			return nil, err
		}
	}
	l, err := a.existingLedger(cmd, true)
	if err != nil {
		return nil, err
	}
	if len(args) > 0 {
		q.ThreadID = args[0]
		if _, err := l.Journey(cmd.Context(), q.ThreadID, ledger.Page{Limit: 1}); errors.Is(err, ledger.ErrNoTask) {
			return nil, fmt.Errorf("there is no task %.100q: tollhouse task lists them", q.ThreadID)
		}
	}
	return l.Export(cmd.Context(), q), nil
}

// csvColumns are paths into a record's JSON.
var csvColumns = strings.Fields(`type thread_id transition_id at from_phase to_phase entered_at exited_at status note key parent
	attempts waited_ms cost_usd id provider model price_source tokens.input tokens.cache_read tokens.cache_write
	tokens.cache_write_1h tokens.output tokens.reasoning conversation_id cls boundary verdict category action mode tier
	cause rule probability elapsed_ms hash spans excerpt first_at last_at dropped`)

func (a *app) export(records iter.Seq2[ledger.Record, error], kind string, asCSV bool) error {
	out := bufio.NewWriter(a.stdout)
	table, terminal := csv.NewWriter(out), isTerminal(a.stdout)
	if asCSV {
		_ = table.Write(csvColumns) // Flush reports a failed write.
	}
	for record, err := range records {
		var line []byte
		if err == nil {
			line, err = json.Marshal(api.RecordJSON(record))
		}
		switch {
		case err != nil, kind != "" && gjson.GetBytes(line, "type").Str != kind:
		case asCSV:
			err = table.Write(csvRow(line, terminal))
		default:
			_, err = out.Write(append(line, '\n'))
		}
		if err != nil {
			return err
		}
	}
	table.Flush()
	return out.Flush()
}

func csvRow(record []byte, terminal bool) []string {
	row := make([]string, len(csvColumns))
	for i, value := range gjson.GetManyBytes(record, csvColumns...) {
		if row[i] = value.String(); value.Type == gjson.String {
			row[i] = defuse(row[i])
		}
		if terminal {
			row[i] = text.Printable(row[i])
		}
	}
	return row
}

var formulaStart = regexp.MustCompile(`^[\s\p{Z}\p{C}"]*[-=+@＝＋－＠]`)

// defuse puts an apostrophe before what a spreadsheet would run. It also looks
// after each semicolon and tab, where one that is set to another separator
// would begin a cell.
func defuse(cell string) string {
	var b strings.Builder
	if strings.HasPrefix(cell, "\t") || strings.HasPrefix(cell, "\r") {
		b.WriteByte('\'')
	}
	for cell != "" {
		end := strings.IndexAny(cell, ";\t") + 1
		if end == 0 {
			end = len(cell)
		}
		if formulaStart.MatchString(cell[:end]) {
			b.WriteByte('\'')
		}
		b.WriteString(cell[:end])
		cell = cell[end:]
	}
	return b.String()
}
