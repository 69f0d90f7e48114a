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
	cmd := &cobra.Command{
		Use:   "eval CASES...",
		Short: "Measure recall and false alarms on labelled cases",
		Long: `Measure recall and false alarms on labelled cases.

CASES are JSON Lines, CSV or TSV files, gzipped or not, or folders of them.
A case has a "payload" and an "expected" of block or pass. It may also have
"id", "cls", "source", "language", "spans", "window" and "boundary".`,
		Example: "  tollhouse eval --policy agent.yaml --decisions decisions.jsonl cases.csv",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("no cases: name a JSON Lines or CSV file, or a folder of them")
			}
			if err := tollhouse.Class(class).Validate(); err != nil {
				return fmt.Errorf("--class: %w", err)
			}
			fw, err := a.firewall(cmd, nil)
			if err != nil {
				return err
			}
			files, err := cases.Files(args)
			if err != nil {
				return errors.New(text.Printable(err.Error()))
			}
			all, err := cases.Read(files, tollhouse.Class(class))
			if err != nil {
				return errors.New(text.Printable(err.Error()))
			}
			if i := slices.IndexFunc(all, func(c cases.Case) bool { return c.Payload == "" }); i >= 0 {
				a.warn(fmt.Sprintf("case %s is the first with an empty payload: check that the text is in the payload column", text.Printable(all[i].ID)))
			}
			var out io.WriteCloser
			if decisions != "" {
				if out, err = createDecisions(decisions, append(files, a.policy)); err != nil {
					return fmt.Errorf("--decisions: %w", err)
				}
			}
			report, err := a.evaluate(cmd.Context(), fw, all, out)
			if out != nil {
				err = errors.Join(err, out.Close())
			}
			if err != nil {
				return err
			}
			if report.NotScreened > 0 {
				a.warn(fmt.Sprintf("the policy does not screen %d of the cases, which count as passed: see its mode and classes", report.NotScreened))
			}
			if a.json {
				return writeJSON(a.stdout, report)
			}
			return report.writeText(a.stdout)
		},
	}
	cmd.Flags().StringVar(&class, "class", string(tollhouse.Ingest), "trust `CLASS` of the cases that name none")
	cmd.Flags().StringVar(&decisions, "decisions", "", "write a decision a line to `FILE`, in input order")
	return cmd
}

// createDecisions refuses to write over one of the run's inputs.
func createDecisions(path string, inputs []string) (io.WriteCloser, error) {
	if existing, err := os.Stat(path); err == nil && existing.Mode().IsRegular() {
		for _, input := range inputs {
			if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
				return nil, fmt.Errorf("%s is an input and would be lost: choose another name", text.Printable(path))
			}
		}
	}
	return os.Create(path)
}

// evaluate screens every case. decisions may be nil.
func (a *app) evaluate(ctx context.Context, fw *tollhouse.Firewall, all []cases.Case, decisions io.Writer) (*evalReport, error) {
	type result struct {
		decision tollhouse.Decision
		err      error
	}
	inspect := func(ctx context.Context, c cases.Case) result {
		d, err := fw.Inspect(ctx, c.Input())
		return result{d, err}
	}
	report, out := newEvalReport(), bufio.NewWriter(decisions)
	progress := newEvalProgress(a.stderr, len(all), time.Now)
	defer progress.clear()
	err := inOrder(ctx, all, inspect, func(c cases.Case, r result) error {
		if r.err != nil {
			return fmt.Errorf("case %s: %w", text.Printable(c.ID), r.err)
		}
		report.add(c, r.decision)
		progress.step()
		if decisions == nil {
			return nil
		}
		return writeJSON(out, struct {
			ID string `json:"id"`
			tollhouse.Decision
		}{c.ID, r.decision})
	})
	// An interrupted run keeps the decisions that it made.
	if flushErr := out.Flush(); err == nil {
		err = flushErr
	}
	report.finish()
	return report, err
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
