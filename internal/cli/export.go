package cli

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/ledger"
)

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
			format, kind = strings.ToLower(format), strings.ToLower(kind)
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
			return nil, noSuchTask(q.ThreadID)
		}
	}
	return l.Export(cmd.Context(), q), nil
}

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
