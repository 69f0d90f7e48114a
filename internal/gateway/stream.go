package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
)

var errCut = &failure{http.StatusBadGateway, "upstream_cut", "the upstream's reply broke off before its end: retry"}

// An event is one server-sent event.
type event struct {
	name, data string
	other      string // its comments and remaining fields, as lines
}

// A filter takes the refused calls out of one stream.
type filter interface {
	// next returns what may be sent now. It sets the exchange's complete or
	// fault at the last event.
	next(e event) ([]event, error)
	// ended is called when the upstream closes a stream before such an event.
	ended()
	failed(f *failure) event
}

func (x *exchange) relayStream(body io.Reader) error {
	if err := x.emit(); err != nil {
		return err
	}
	f := x.protocol.stream(x)
	x.filter = f
	for e, err := range events(body) {
		out := []event{e}
		if err == nil && e.data != "" {
			if out, err = f.next(e); err != nil {
				err = garbled(err)
			}
		}
		if err != nil {
			return err
		}
		last := x.complete || x.fault != ""
		if last {
			x.finish(x.fault)
		}
		if err := x.emit(out...); err != nil {
			return err
		}
		if last {
			drain(body)
			return nil
		}
	}
	if f.ended(); !x.complete {
		return errCut
	}
	x.finish("")
	return nil
}

func (x *exchange) emit(events ...event) error {
	if !x.streaming {
		x.streaming = true
		if h := x.w.Header(); h.Get("Content-Type") == "" {
			h.Set("Content-Type", "text/event-stream")
		}
	} else if len(events) == 0 {
		return nil
	}
	var b bytes.Buffer
	for _, e := range events {
		b.WriteString(e.other)
		if e.name != "" {
			b.WriteString("event: " + e.name + "\n")
		}
		if e.data != "" {
			b.WriteString("data: " + strings.ReplaceAll(e.data, "\n", "\ndata: ") + "\n")
		}
		b.WriteByte('\n')
	}
	if _, err := x.w.Write(b.Bytes()); err != nil || http.NewResponseController(x.w).Flush() != nil {
		return &failure{code: "client_gone"}
	}
	return nil
}

// events reads a stream. Each event is written afresh, so that the client
// cannot split the stream differently and find a call that was not checked.
func events(body io.Reader) func(func(event, error) bool) {
	return func(yield func(event, error) bool) {
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, maxReply)
		lines.Split(splitLines())
		var name string
		var data, other strings.Builder
		flush := func() bool {
			e := event{name, strings.TrimSpace(data.String()), other.String()}
			name, data, other = "", strings.Builder{}, strings.Builder{}
			return e == event{} || yield(e, nil)
		}
		for lines.Scan() {
			line := strings.TrimPrefix(lines.Text(), "\ufeff")
			switch field, value, _ := strings.Cut(line, ":"); {
			case line == "":
				if !flush() {
					return
				}
			case field == "event":
				name = strings.TrimSpace(value)
			case field == "data":
				data.WriteString(strings.TrimPrefix(value, " ") + "\n")
			case field == "" || field == "id" || field == "retry":
				other.WriteString(line + "\n")
			}
			if data.Len()+other.Len() > maxReply {
				yield(event{}, garbled("an event is past 64 MiB"))
				return
			}
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(event{}, garbled("an event is past 64 MiB"))
		case err != nil:
			yield(event{}, err)
		default:
			flush()
		}
	}
}

// splitLines ends a line at CR, LF or both, without waiting to see which.
func splitLines() bufio.SplitFunc {
	afterCR, searched := false, 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		skip := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			skip = 1
		}
		from := max(skip, searched)
		if i := bytes.IndexAny(data[from:], "\r\n"); i >= 0 {
			afterCR, searched = data[from+i] == '\r', 0
			return from + i + 1, data[skip : from+i], nil
		}
		if searched = len(data); atEOF && len(data) > skip {
			searched = 0
			return len(data), data[skip:], nil
		}
		return 0, nil, nil
	}
}

// A hold keeps a stream's events in order behind the calls that are not yet whole.
type hold struct {
	open   map[int64]*heldCall // by index in the reply
	events []heldEvent
	size   int
}

type heldCall struct {
	call
	parts   strings.Builder // of the arguments
	instead []event         // if it was refused
}

type heldEvent struct {
	event
	of *heldCall
}

func (h *hold) start(index int64, k call) error {
	if h.open[index] != nil {
		return errors.New("a tool call starts twice")
	}
	if h.open == nil {
		h.open = map[int64]*heldCall{}
	}
	h.open[index] = &heldCall{call: k}
	return nil
}

// add queues an event, which may be part of a call, and returns those that are free to go.
func (h *hold) add(e event, of *heldCall) (free []event, err error) {
	h.events = append(h.events, heldEvent{e, of})
	if h.size += len(e.data) + len(e.other) + len(e.name); len(h.open) > 0 {
		if h.size > maxReply {
			return nil, errors.New("a tool call is past 64 MiB")
		}
		return nil, nil
	}
	for _, e := range h.events {
		if e.of == nil || e.of.instead == nil {
			free = append(free, e.event)
		} else {
			free = append(free, e.of.instead...)
			e.of.instead = []event{}
		}
	}
	h.events, h.size = h.events[:0], 0
	return free, nil
}

// abandon drops the calls that will never be whole.
func (h *hold) abandon() {
	for _, k := range h.open {
		k.instead = []event{}
	}
	clear(h.open)
}
