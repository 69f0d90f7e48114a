package tollhouse

import (
	"cmp"
	"net/url"
	"os"
	"runtime"

	"github.com/tollhouse/tollhouse/internal/notify"
)

func (f *Firewall) setUpNotices() error {
	s := f.policy.Review
	cfg := notify.Config{
		Agent: f.policy.Name, Site: cmp.Or(s.Dashboard, "http://127.0.0.1:8717"), StuckAfter: cmp.Or(s.Stuck, "15m").Duration(),
		Ledger: f.opts.Ledger, Log: f.log,
	}
	for _, w := range s.Notify {
		hook, err := w.resolve(os.Getenv)
		if err != nil {
			return err
		}
		cfg.Hooks = append(cfg.Hooks, hook)
	}
	if f.notices = notify.Start(cfg); f.notices != nil {
		// A firewall has no Close. Its policy lives as long as any view of it.
		runtime.AddCleanup(f.policy, (*notify.Notifier).Stop, f.notices)
	}
	return nil
}

var stopSummaries = map[Stop]string{
	StopAttack:  "a text was stopped as an attack",
	StopOutage:  "something was stopped because it could not be checked",
	StopDoubt:   "a text was stopped because a tier was unsure",
	StopLeak:    "a leak was stopped",
	StopRefused: "a call was refused",
	StopHeld:    "a call waits for approval",
}

// notify tells the webhooks of a decision that stopped something.
func (f *Firewall) notify(c *crossing, d *Decision) {
	if f.notices == nil || d.Stop == "" || d.Replay {
		return
	}
	n := notify.Notice{
		Event: notify.Block, Summary: stopSummaries[d.Stop], Stop: string(d.Stop), Review: d.Review, Once: d.Review, Path: "/decisions?outcome=" + string(d.Stop),
		ThreadID: c.Thread, Boundary: cmp.Or(d.Boundary.Name, string(d.Class)), Rule: d.Rule,
	}
	if d.Stop == StopHeld && d.ModeApplied != ModeLog {
		n.Event, n.Once = notify.Approval, ""
	}
	if d.ModeApplied == ModeLog {
		n.Summary = "in block mode, " + wouldSummaries[d.Stop]
	}
	if d.Review != "" {
		n.Path = "/inbox/" + d.Review
	}
	f.notices.Send(n)
}

var wouldSummaries = map[Stop]string{
	StopAttack:  "a text would have been stopped as an attack",
	StopOutage:  "something would have been stopped because it could not be checked",
	StopDoubt:   "a text would have been stopped because a tier was unsure",
	StopLeak:    "a leak would have been stopped",
	StopRefused: "a call would have been refused",
	StopHeld:    "a call would have waited for approval",
}

// notifyBudget tells the webhooks of a reservation that parked its task.
func (f *Firewall) notifyBudget(thread string, g Grant) {
	summary := map[string]string{"over_budget": "a budget is spent", "unpriced": "a budget cannot count a model that has no price"}[g.Code]
	if summary == "" {
		return
	}
	n := notify.Notice{Event: notify.Budget, Summary: summary, ThreadID: thread, Once: g.Code + thread, Path: "/"}
	if thread != "" {
		n.Path = "/task?id=" + url.QueryEscape(thread)
		if f.policy.Name != "" { // Another agent may have a task with that id.
			n.Path += "&agent=" + url.QueryEscape(f.policy.Name)
		}
	}
	f.notices.Send(n)
}
