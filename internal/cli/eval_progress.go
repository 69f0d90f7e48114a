package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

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
