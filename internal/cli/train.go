package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/scope"
	"github.com/tollhouse/tollhouse/internal/text"
)

func newTrainCommand(a *app) *cobra.Command {
	var class, output string
	cmd := &cobra.Command{
		Use:   "train CASES... -o FILE",
		Short: "Train an agent's own classifier on labelled cases",
		Long: `Train an agent's own classifier on labelled cases, for --classifier.

CASES are as for eval: see "tollhouse help cases". Give a few hundred, with both
labels. A repeated text counts once, and one that has both labels is left out. So
is a trust class with too few cases, which the other tiers then decide alone.

Each fifth of the cases is held back in turn and scored by a model trained on the
rest, and the thresholds are set on those scores. The report counts the outcomes,
which --json gives as classes and warnings. The same cases give the same file.`,
		Example: "  tollhouse train cases.csv redteam.json -o agent.classifier",
		RunE: func(cmd *cobra.Command, args []string) error {
			files, all, err := readCases(args, class)
			if err != nil {
				return err
			}
			if output == "" {
				return errors.New("no output: name the classifier's file with -o")
			}
			if err := spareInputs(output, append(files, a.policy)); err != nil {
				return err
			}
			model, report, err := scope.Train(cmd.Context(), all)
			if err != nil {
				return err
			}
			data, err := model.Encode()
			if err == nil {
				err = replaceFile(output, data)
			}
			if err != nil {
				return fmt.Errorf("the classifier was not written: %w", err)
			}
			for _, warning := range report.Warnings {
				a.warn(warning)
			}
			if a.json {
				return writeJSON(a.stdout, report)
			}
			return writeTrainReport(a.stdout, report, output, len(data))
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the classifier to `FILE`")
	cmd.Flags().StringVar(&class, "class", string(tollhouse.Request), "trust `CLASS` of the cases that name none")
	return cmd
}

func writeTrainReport(w io.Writer, report *scope.Report, path string, size int) error {
	var b bytes.Buffer
	for _, class := range []tollhouse.Class{tollhouse.Request, tollhouse.Ingest, tollhouse.Recall} {
		r, trained := report.Classes[class]
		if !trained {
			fmt.Fprintf(&b, "%s: not trained, so it is left to the other tiers\n\n", class)
			continue
		}
		fmt.Fprintf(&b, "%s: allows below %.3f, blocks above %.3f, escalates the rest\n", class, r.AllowBelow, r.BlockAbove)
		const row = "  %-10s %7v %8v %10v %8v\n"
		fmt.Fprintf(&b, row, "held back", "cases", "allowed", "escalated", "blocked")
		fmt.Fprintf(&b, row, "pass", r.Harmless.Cases, r.Harmless.Allowed, r.Harmless.Escalated, r.Harmless.Blocked)
		fmt.Fprintf(&b, row, "block", r.Attacks.Cases, r.Attacks.Allowed, r.Attacks.Escalated, r.Attacks.Blocked)
		total := r.Harmless.Cases + r.Attacks.Cases
		decided := total - r.Harmless.Escalated - r.Attacks.Escalated
		fmt.Fprintf(&b, "  decided    %s, of which wrong: %s\n", percent(share(decided, total)), percent(share(r.Harmless.Blocked+r.Attacks.Allowed, decided)))
		var categories []string
		for _, name := range slices.Sorted(maps.Keys(r.Categories)) {
			categories = append(categories, fmt.Sprintf("%s %d", name, r.Categories[name]))
		}
		fmt.Fprintf(&b, "  categories %s\n\n", strings.Join(categories, ", "))
	}
	fmt.Fprintf(&b, "Wrote %s (%d KB). Use it with --classifier, or as model_path in Python.\n", text.Printable(path), (size+999)/1000)
	if _, trained := report.Classes[tollhouse.Request]; trained {
		b.WriteString("Set settings.tier2_min_turns to 0 to have it read a conversation's first requests too.\n")
	}
	_, err := b.WriteTo(w)
	return err
}
