package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/cases"
	"github.com/tollhouse/tollhouse/internal/text"
)

func newEvalCommand(a *app) *cobra.Command {
	var class, decisions string
	var policies, classifiers []string
	cmd := &cobra.Command{
		Use:   "eval CASES...",
		Short: "Measure recall and false alarms on labelled cases",
		Long: `Measure recall and false alarms on labelled cases.

CASES are JSON Lines, CSV or TSV files, gzipped or not, or folders of them.
A case has a "payload" and an "expected" of block or pass. Exports of promptfoo
and PyRIT are read too. "tollhouse help cases" has the formats, and
"tollhouse help report" the figures. The exit status is 0 whatever they are.

Give --policy or --classifier twice to compare two configurations. A flag that is
given once holds for both, as do the TOLLHOUSE_JUDGE_ variables.`,
		Example: "  tollhouse eval --policy agent.yaml --decisions decisions.jsonl cases.csv",
		RunE: func(cmd *cobra.Command, args []string) error {
			files, all, err := readCases(args, class)
			if err != nil {
				return err
			}
			report := &comparison{Differences: []difference{}}
			if report.Configurations, err = a.configurations(cmd, policies, classifiers); err != nil {
				return err
			}
			if i := slices.IndexFunc(all, func(c cases.Case) bool { return c.Payload == "" }); i >= 0 {
				a.warn(fmt.Sprintf("case %s is the first with an empty payload: check that the text is in the payload column", text.Printable(all[i].ID)))
			}
			var out io.WriteCloser
			if cmd.Flags().Changed("decisions") {
				if err = spareInputs(decisions, slices.Concat(files, policies, classifiers)); err == nil {
					out, err = os.Create(decisions)
				}
				if err != nil {
					return fmt.Errorf("--decisions: %w", err)
				}
			}
			err = a.evaluate(cmd.Context(), report, all, out)
			if out != nil {
				err = errors.Join(err, out.Close())
			}
			if err != nil {
				return err
			}
			return a.printEval(report)
		},
	}
	cmd.Flags().StringVar(&class, "class", string(tollhouse.Ingest), "trust `CLASS` of the cases that name none")
	cmd.Flags().StringVar(&decisions, "decisions", "", "write a decision a line to `FILE`, in input order")
	cmd.Flags().StringArrayVar(&policies, "policy", nil, "policy `FILE`; twice to compare two (default: the strict built-in policy)")
	cmd.Flags().StringArrayVar(&classifiers, "classifier", nil, classifierUsage+`; twice to compare two, with "" for none`)
	return cmd
}

func (a *app) printEval(both *comparison) error {
	for _, c := range both.Configurations {
		if c.NotScreened > 0 {
			a.warn(fmt.Sprintf("the policy does not screen %d of the cases, which count as passed: see the mode and classes in %s", c.NotScreened, text.Printable(c.Policy)))
		}
	}
	var report interface{ writeText(io.Writer) error } = both
	if len(both.Configurations) == 1 {
		report = both.Configurations[0].evalReport
	}
	if a.json {
		return writeJSON(a.stdout, report)
	}
	return report.writeText(a.stdout)
}

// screened is one configuration's answer to one case.
type screened struct {
	decision tollhouse.Decision
	calls    int
	usd      *float64
	err      error
}

// evaluate screens every case under each of the report's configurations.
// decisions may be nil.
func (a *app) evaluate(ctx context.Context, report *comparison, all []cases.Case, decisions io.Writer) error {
	inspect := func(ctx context.Context, c cases.Case) (results []screened) {
		for _, config := range report.Configurations {
			d, err := config.fw.Inspect(ctx, c.Input())
			calls, usd := d.JudgeCost(ctx)
			results = append(results, screened{d, calls, usd, err})
		}
		return results
	}
	out := bufio.NewWriter(decisions)
	progress := newEvalProgress(a.stderr, len(all), time.Now)
	defer progress.clear()
	err := inOrder(ctx, all, inspect, func(c cases.Case, results []screened) error {
		for i, r := range results {
			line := struct {
				ID            string `json:"id"`
				Configuration string `json:"configuration,omitempty"`
				tollhouse.Decision
			}{ID: c.ID, Decision: r.decision}
			if len(results) > 1 {
				line.Configuration = "AB"[i : i+1]
			}
			if r.err == nil && decisions != nil {
				r.err = writeJSON(out, line)
			}
			if r.err != nil {
				return fmt.Errorf("case %s: %w", text.Printable(c.ID), r.err)
			}
		}
		for i := range results {
			// A masked key neither catches an attack nor is a false alarm about one.
			if d := &results[i].decision; d.Category == tollhouse.CategoryLeak && c.Category != d.Category && c.Class != tollhouse.Reply {
				d.Verdict, d.Action, d.Spans = tollhouse.Pass, tollhouse.ActionPass, nil
			}
		}
		report.add(c, results)
		progress.step()
		return nil
	})
	// An interrupted run keeps the decisions that it made.
	if flushErr := out.Flush(); err == nil {
		err = flushErr
	}
	for _, c := range report.Configurations {
		c.finish()
	}
	return err
}
