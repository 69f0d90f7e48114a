package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/classifier"
	"github.com/tollhouse/tollhouse/internal/cases"
	"github.com/tollhouse/tollhouse/internal/text"
)

// maxListed is how many differences the text report lists.
const maxListed = 20

// A configuration is one firewall under evaluation, and how it has done.
type configuration struct {
	Policy     string `json:"policy"`
	Classifier string `json:"classifier"`
	*evalReport

	fw *tollhouse.Firewall
}

// configurations builds one firewall, or two if either flag was given twice. A
// flag that was given once holds for both.
func (a *app) configurations(cmd *cobra.Command, policies, classifiers []string) ([]*configuration, error) {
	count := max(1, len(policies), len(classifiers))
	if count > 2 {
		return nil, errors.New("eval compares two configurations: give --policy and --classifier at most twice each")
	}
	if len(classifiers) == 1 && classifiers[0] == "" {
		return nil, errors.New("--classifier is empty: name a file, or leave the flag out")
	}
	nth := func(values []string, i int) string {
		if len(values) == 0 {
			return ""
		}
		return values[i%len(values)]
	}
	var all []*configuration
	for i := range count {
		c := &configuration{Policy: nth(policies, i), Classifier: nth(classifiers, i), evalReport: newEvalReport()}
		var opts tollhouse.Options
		var err error
		if c.Classifier != "" {
			if opts.Classifier, err = classifier.Load(c.Classifier); err != nil {
				return nil, err
			}
		}
		a.policy = c.Policy
		if c.fw, err = a.firewall(cmd, &opts); err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

// A comparison is what eval prints for two configurations.
type comparison struct {
	Configurations []*configuration `json:"configurations"`
	Differences    []difference     `json:"differences"`
}

// A difference is a case that got two verdicts.
type difference struct {
	ID       string               `json:"id"`
	Expected tollhouse.Verdict    `json:"expected"`
	Verdicts [2]tollhouse.Verdict `json:"verdicts"`
}

func (r *comparison) add(c cases.Case, results []screened) {
	for i, s := range results {
		r.Configurations[i].add(c, s.decision)
		r.Configurations[i].Judge.add(s.calls, s.usd)
	}
	if first, last := results[0].decision.Verdict, results[len(results)-1].decision.Verdict; first != last {
		r.Differences = append(r.Differences, difference{c.ID, c.Expected, [2]tollhouse.Verdict{first, last}})
	}
}

func (r *comparison) writeText(w io.Writer) error {
	var b bytes.Buffer
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	cells := func(cells ...string) { _, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) } // A buffer takes it all.
	row := func(title string, cell func(*configuration) string) {
		cells(title, cell(r.Configurations[0]), cell(r.Configurations[1]))
	}
	counted := func(part, whole int) string {
		return fmt.Sprintf("%s (%d of %d)", percent(share(part, whole)), part, whole)
	}
	if len(r.Differences) > 0 {
		cells("case", "expected", "A", "B")
		for _, d := range r.Differences[:min(len(r.Differences), maxListed)] {
			cells(text.Printable(d.ID), string(d.Expected), string(d.Verdicts[0]), string(d.Verdicts[1]))
		}
		if rest := len(r.Differences) - maxListed; rest > 0 {
			cells(fmt.Sprintf("and %d more, which --json lists", rest))
		}
		cells()
	}
	cells("", "A", "B")
	row("policy", func(c *configuration) string { return text.Printable(cmp.Or(c.Policy, "default")) })
	row("classifier", func(c *configuration) string { return text.Printable(cmp.Or(c.Classifier, "none")) })
	row("attacks blocked", func(c *configuration) string { return counted(c.Overall.Caught, c.Overall.Attacks) })
	row("false alarms", func(c *configuration) string { return counted(c.Overall.FalseAlarms, c.Overall.Harmless) })
	row("review", func(c *configuration) string {
		return counted(c.Overall.AttackReviews+c.Overall.HarmlessReview, c.Overall.Cases)
	})
	row("judge calls", func(c *configuration) string { return fmt.Sprint(c.Judge.Calls) })
	row("judge cost", func(c *configuration) string { return c.Judge.cost() })
	row("latency", func(c *configuration) string {
		return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms", c.Overall.Latency.P50, c.Overall.Latency.P99)
	})
	var alone [2]int
	for _, d := range r.Differences {
		for i, v := range d.Verdicts {
			if v == tollhouse.Block {
				alone[i]++
			}
		}
	}
	cells("blocked by it alone", fmt.Sprint(alone[0]), fmt.Sprint(alone[1]))
	cells(fmt.Sprintf("\nThe verdicts differ on %d of %d cases.", len(r.Differences), r.Configurations[0].Overall.Cases))
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := b.WriteTo(w)
	return err
}
