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

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/cases"
	"github.com/tollhouse/tollhouse/internal/text"
)

func init() { register(newEvalCommand) }

func newEvalCommand(a *app) *cobra.Command {
	var class, decisions string
	var policies, classifiers []string
	cmd := &cobra.Command{
		Use:   "eval CASES...",
		Short: "Measure recall and false alarms on labelled cases",
		Long: `Measure recall and false alarms on labelled cases.

CASES are JSON Lines, CSV or TSV files, gzipped or not, or folders of them.
A case has a "payload" and an "expected" of block or pass. It may also have
"id", "cls", "source", "language", "spans", "window" and "boundary".
Exports of promptfoo and PyRIT are read too.

Give --policy or --classifier twice to compare two configurations.`,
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
			if decisions != "" {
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

// readCases reads the files and folders in args, and returns the files too.
func readCases(args []string, class string) (files []string, all []cases.Case, err error) {
	if len(args) == 0 {
		return nil, nil, errors.New("no cases: name a JSON Lines or CSV file, or a folder of them")
	}
	if err := tollhouse.Class(class).Validate(); err != nil {
		return nil, nil, fmt.Errorf("--class: %w", err)
	}
	if files, err = cases.Files(args); err == nil {
		all, err = cases.Read(files, tollhouse.Class(class))
	}
	if err != nil {
		return nil, nil, errors.New(text.Printable(err.Error()))
	}
	return files, all, nil
}

// spareInputs refuses a path that is one of the run's inputs.
func spareInputs(path string, inputs []string) error {
	if existing, err := os.Stat(path); err == nil && existing.Mode().IsRegular() {
		for _, input := range inputs {
			if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
				return fmt.Errorf("%s is an input and would be lost: choose another name", text.Printable(path))
			}
		}
	}
	return nil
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

// evalProgress is silent on a short run. On a long one it draws a bar on a
// terminal, and elsewhere writes a line now and then.
type evalProgress struct {
	w           io.Writer
	done, total int
	now         func() time.Time
	next        time.Time
	bar         *progressbar.ProgressBar
}

func newEvalProgress(w io.Writer, total int, now func() time.Time) *evalProgress {
	return &evalProgress{w: w, total: total, now: now, next: now().Add(2 * time.Second)}
}

func (p *evalProgress) step() {
	p.done++
	switch {
	case p.bar != nil:
		_ = p.bar.Set(p.done)
	case p.now().Before(p.next):
	case isTerminal(p.w):
		p.bar = progressbar.NewOptions(p.total, progressbar.OptionSetWriter(p.w), progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		_ = p.bar.Set(p.done)
	default:
		_, _ = fmt.Fprintf(p.w, "screened %d of %d cases\n", p.done, p.total)
		p.next = p.now().Add(10 * time.Second)
	}
}

func (p *evalProgress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
