package cli

import (
	"cmp"
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/ledger"
)

func newTaskCommand(a *app) *cobra.Command {
	var q ledger.TaskQuery
	cmd := &cobra.Command{
		Use:   "task [THREAD_ID]",
		Short: "List tasks, or show one task's journey",
		Long: `List the ledger's tasks, latest first, or show one task's journey as a timeline.
--json prints what GET /v1/tasks and GET /v1/tasks/{thread_id} answer.`,
		Example: "  tollhouse task --status parked\n  tollhouse task order-7",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if q.Limit < 1 || q.Limit > 1000 {
				return fmt.Errorf("--limit is %d: give a number from 1 to 1000", q.Limit)
			}
			for _, name := range []string{"status", "phase", "search", "blocked", "sort", "limit", "cursor"} {
				if len(args) > 0 && cmd.Flags().Changed(name) {
					return fmt.Errorf("--%s is for the list of tasks: leave it out, or the task's id", name)
				}
			}
			l, err := a.existingLedger(cmd, true)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return a.listTasks(cmd, l, q)
			}
			return a.showTask(cmd, l, args[0])
		},
	}
	f := cmd.Flags()
	f.StringVar(&q.Status, "status", "", "list only this `STATUS`: running, waiting, done, parked, failed, or one of your own")
	f.StringVar(&q.Phase, "phase", "", "list only tasks that last entered this `PHASE`")
	f.StringVar(&q.Search, "search", "", "list only tasks whose id holds this `TEXT`")
	f.BoolVar(&q.Blocked, "blocked", false, "list only tasks with a block")
	f.StringVar(&q.Sort, "sort", "updated", "`ORDER` of the list: updated, started or cost")
	f.IntVar(&q.Limit, "limit", 50, "how many tasks to list")
	f.StringVar(&q.Cursor, "cursor", "", "go on from the page that gave this `CURSOR`")
	return cmd
}

func (a *app) listTasks(cmd *cobra.Command, l *ledger.Ledger, q ledger.TaskQuery) error {
	tasks, next, err := l.Tasks(cmd.Context(), q)
	if err != nil {
		return err
	}
	if a.json {
		return writeJSON(a.stdout, api.TasksJSON(tasks, next))
	}
	if len(tasks) == 0 {
		_, err := fmt.Fprintln(a.stdout, "No tasks.")
		return err
	}
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, "TASK\tSTATE\tPHASE\tVISITS\tBLOCKS\tCOST\tUPDATED (UTC)")
	for _, t := range tasks {
		_, _ = fmt.Fprintf(w, "%.120s\t%s\t%.80s\t%d\t%d\t%s\t%s\n", text.Printable(t.ThreadID), t.State, text.Printable(cmp.Or(t.Phase, "-")),
			t.Visits, t.Blocks, formatCost(t.Cost), t.UpdatedAt.UTC().Format(time.DateTime))
	}
	if next != "" {
		_, _ = fmt.Fprintf(w, "\nFor more, add --cursor %s\n", next)
	}
	return w.Flush()
}

func (a *app) showTask(cmd *cobra.Command, l *ledger.Ledger, thread string) error {
	j, err := l.Journey(cmd.Context(), thread, ledger.Page{})
	if errors.Is(err, ledger.ErrNoTask) {
		return noSuchTask(thread)
	}
	for err == nil && j.Next > 0 {
		var more *ledger.Journey
		if more, err = l.Journey(cmd.Context(), thread, ledger.Page{After: j.Next}); err == nil {
			j.Visits, j.Decisions = append(j.Visits, more.Visits...), append(j.Decisions, more.Decisions...)
			j.Charges, j.Next, j.Truncated = append(j.Charges, more.Charges...), more.Next, j.Truncated || more.Truncated
		}
	}
	if err != nil {
		return err
	}
	if a.json {
		return writeJSON(a.stdout, api.JourneyJSON(j))
	}
	return writeTimeline(a.stdout, j, time.Now())
}

func noSuchTask(thread string) error {
	return fmt.Errorf("there is no task %.100q: tollhouse task lists them", thread)
}
