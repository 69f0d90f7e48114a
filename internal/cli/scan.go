package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
)

func newScanCommand(a *app) *cobra.Command {
	var class, boundary, content string
	var installed, sarif bool
	cmd := &cobra.Command{
		Use:   "scan [FILE|DIR|-]...",
		Short: "Screen files or standard input and show what is flagged",
		Long: `Screen files, folders or standard input, each file in a session of its own.
In a folder, hidden files and links to files are screened and .git is skipped. A
pipe, a device or a link to a folder outside it is an error, unless you name it.

Up to ten flagged passages of a file are shown, each under its file:line:column,
and between » and « where there is no colour. The results, by exit status, are:

  0  pass          Nothing was found.
  0  not screened  The policy does not screen this class.
  1  block         Something was flagged, even if log mode would let it through.
  1  leak          It holds a credential, whose kind and place are shown.
  1  review        It could not be screened, or a tier was unsure. The status is
                   0 if settings.fail lets it through.
  2  an error      A file could not be opened. The others are still screened.

With --json, each line is a decision with a file field, which is - for standard
input. Its spans are byte offsets into the text as UTF-8, with no byte order mark.`,
		Example: `  tollhouse scan --policy agent.yaml pages/
  echo "Where is my order?" | tollhouse scan --class request`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			in := tollhouse.Input{Boundary: tollhouse.Boundary{Name: boundary, Content: tollhouse.Content(content)}}
			if err = in.Boundary.Content.Validate(); err != nil {
				return fmt.Errorf("--content: %w", err)
			}
			if in.Class, err = parseClass(class); err != nil {
				return err
			}
			fw, err := a.firewall(cmd, nil)
			if err != nil {
				return err
			}
			var targets []target
			if installed {
				if targets = installedTargets(); len(targets) == 0 {
					_, _ = fmt.Fprintln(a.stderr, "No skills, rules files or MCP settings are installed here.")
				}
			} else if len(args) == 0 {
				args = []string{stdinName}
				if isTerminal(a.stdin) {
					_, _ = fmt.Fprintln(a.stderr, "Type or paste the text to screen, then press Ctrl-D.")
				}
			}
			if sarif && a.json {
				return errors.New("--sarif and --json are two formats: give one")
			}
			return a.scan(cmd.Context(), fw, in, append(targets, findTargets(args)...), sarif)
		},
	}
	cmd.Flags().StringVar(&class, "class", string(tollhouse.Ingest), "trust `CLASS` of the text: request, ingest, recall or reply")
	cmd.Flags().StringVar(&boundary, "boundary", "", "`NAME` of the tool that the text came from, for the policy's rules about it")
	cmd.Flags().StringVar(&content, "content", "", "`KIND` of text: data, page, message or instructions (default: from the boundary and the file's name)")
	cmd.Flags().BoolVar(&installed, "installed", false, "screen the skills, rules files and MCP settings of your coding agents and this repository")
	cmd.Flags().BoolVar(&sarif, "sarif", false, "print one SARIF 2.1.0 log, for code scanning in CI")
	addClassifierFlag(cmd)
	return cmd
}

// A scanned file is already rendered, so that its text is not held while it waits its turn.
type scanned struct {
	output  bytes.Buffer
	outcome string
	blocked bool
	results []sarifResult
	err     error
}

func (a *app) scan(ctx context.Context, fw *tollhouse.Firewall, in tollhouse.Input, targets []target, sarif bool) error {
	style := plainStyle
	if isTerminal(a.stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		style = colourStyle
	}
	screen := func(ctx context.Context, t target) *scanned {
		in := in
		if err := t.read(a.stdin, &in); err != nil {
			return &scanned{err: err}
		}
		if filepath.Base(t.path) == ".claude.json" {
			in.Payload = onlyServers(in.Payload)
		}
		read := in.Boundary
		read.Args, _ = json.Marshal(map[string]string{"path": cmp.Or(t.usual, t.path)}) // Strings always marshal.
		in.Boundary.Content = fw.Policy().ContentOf(in.Class, read)
		d, err := fw.Inspect(ctx, in)
		if err != nil {
			return &scanned{err: err}
		}
		s := &scanned{outcome: outcome(d), blocked: d.Verdict == tollhouse.Block || d.Action != tollhouse.ActionPass || fw.Policy().Settings.Fail.Stops(d.Cause)}
		if sarif {
			s.results = sarifResults(t, in.Payload, d, s.blocked)
			return s
		} else if !a.json {
			style.decision(&s.output, t.label(), in.Payload, d)
			return s
		}
		s.err = writeJSON(&s.output, struct {
			File string `json:"file"`
			tollhouse.Decision
		}{t.path, d})
		return s
	}

	counts, blocked := map[string]int{}, false
	var log sarifLog
	err := inOrder(ctx, targets, screen, func(t target, s *scanned) error {
		if log.add(t, s); s.err != nil {
			counts[outcomeError]++
			a.report(fmt.Errorf("%s: %w", t.label(), s.err))
			return nil
		}
		counts[s.outcome]++
		blocked = blocked || s.blocked
		_, err := s.output.WriteTo(a.stdout)
		return err
	})
	if err == nil && sarif {
		err = log.write(a.stdout)
	} else if err == nil && !a.json && len(targets) > 1 {
		err = writeScanSummary(a.stdout, len(targets), counts)
	}
	switch {
	case err != nil:
		return err
	case counts[outcomeError] > 0:
		return errReported
	case blocked:
		return errBlocked
	}
	return nil
}

// Outcomes that are not verdicts.
const (
	outcomeSkipped = "not screened"
	outcomeError   = "error"
	outcomeLeak    = "leak"
)

// outcome is the verdict, except that text which nobody judged is not called a pass.
func outcome(d tollhouse.Decision) string {
	if d.Verdict == tollhouse.Pass && (d.ModeApplied == tollhouse.ModeOff || d.ModeApplied == tollhouse.ModePassthrough) {
		return outcomeSkipped
	}
	if d.Category == tollhouse.CategoryLeak {
		return outcomeLeak
	}
	return string(d.Verdict)
}

func writeScanSummary(w io.Writer, files int, counts map[string]int) error {
	parts := []string{fmt.Sprintf("%d passed, %d blocked", counts[string(tollhouse.Pass)], counts[string(tollhouse.Block)])}
	for _, rare := range [][2]string{{outcomeLeak, "with leaks"}, {string(tollhouse.Review), "for review"}, {outcomeSkipped, outcomeSkipped}, {outcomeError, "not read"}} {
		if n := counts[rare[0]]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, rare[1]))
		}
	}
	_, err := fmt.Fprintf(w, "\n%d files: %s\n", files, strings.Join(parts, ", "))
	return err
}
