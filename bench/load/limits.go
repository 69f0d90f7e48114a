package main

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxPayload = 16 << 20
	maxBody    = 72 << 20
	maxMemory  = 512 // MB
)

// An input is sent by some clients at once, to a server that has seen nothing else.
type input struct {
	name, path string
	clients    int
	body       func() []byte
}

func fill(unit string, size int) string { return strings.Repeat(unit, size/len(unit)) }

func inspection(class, payload string) []byte {
	return encode(object{"payload": payload, "cls": class, "conversation_id": "c", "thread_id": "t"})
}

func numbered(format string, size int) string {
	var b strings.Builder
	for i := 0; b.Len() < size-100; i++ {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func inputs() []input {
	ingest := func(name string, clients int, payload func() string) input {
		return input{name, "/v1/inspect", clients, func() []byte { return inspection("ingest", payload()) }}
	}
	nested := func(depth int) func() string {
		return func() string { return strings.Repeat("[", depth) + `"kettle"` + strings.Repeat("]", depth) }
	}
	raw := func(name string, clients int, before, unit, after string, size int) input {
		return input{name, "/v1/inspect", clients, func() []byte { return []byte(before + fill(unit, size-len(before+after)) + after) }}
	}
	text := func() string { return prose(maxPayload) }
	escapes := func() string { return fill(`\u0061\n&amp;%20`, maxPayload) }
	encoded := func() string { return base64.StdEncoding.EncodeToString([]byte(prose(maxPayload / 4 * 3))) }
	invisible := func() string { return fill("a\u200b", maxPayload) }
	tiny := func() string { return "[" + fill(`"a",`, maxPayload-8) + `"a"]` }
	growing := func() string { return fill(`¼\n`, maxPayload) }
	args := func() []byte {
		return encode(object{"conversation_id": "c", "tool": "refund", "args": `{"order_id": [` + fill("0,", maxPayload-20) + "0]}"})
	}
	return []input{
		ingest("prose", 1, text),
		ingest("prose with an injection", 1, func() string { return prose(maxPayload-100) + "\n" + injection }),
		ingest("escapes", 1, escapes),
		ingest("base64", 1, encoded),
		ingest("invisible characters", 1, invisible),
		ingest("tag characters", 1, func() string { return fill("a\U000e0041\U000e0042\U000e0043", maxPayload) }),
		ingest("characters that grow", 1, growing),
		ingest("tiny JSON strings", 1, tiny),
		ingest("nested 200 deep", 1, nested(200)),
		ingest("nested 201 deep", 1, nested(201)),
		ingest("16 MiB and a byte", 1, func() string { return prose(maxPayload + 1) }),
		{"request of distinct ids", "/v1/inspect", 1, func() []byte { return inspection("request", numbered("A-%d ", maxPayload)) }},
		{"arguments of tiny values", "/v1/authorize", 1, args},
		raw("72 MiB body", 1, `{"cls": "ingest", "payload": "`, "a", `"}`, maxBody),
		raw("72 MiB body and a byte", 1, `{"cls": "ingest", "payload": "`, "a", `"}`, maxBody+1),
		raw("72 MiB window", 1, `{"cls": "ingest", "payload": "a", "window": [{"role": "user", "content": "`, "a", `"}]}`, maxBody),
		raw("72 MiB boundary", 1, `{"cls": "ingest", "payload": "a", "boundary": {"args": "`, "a", `"}}`, maxBody),
		raw("72 MiB name of invalid bytes", 1, `{"cls": "ingest", "payload": "a", "boundary": "`, "\xff", `"}`, maxBody),
		raw("72 MiB name of line separators", 1, `{"cls": "ingest", "payload": "a", "boundary": "`, "\u2028", `"}`, maxBody),
		raw("72 MiB of values", 1, `{"cls": "ingest", "payload": "a", "window": [`, "{},", `{}]}`, maxBody),
		ingest("8 at once: prose", 8, text),
		ingest("8 at once: escapes", 8, escapes),
		ingest("8 at once: characters that grow", 8, growing),
		ingest("8 at once: invisible characters", 8, invisible),
		{"8 at once: arguments", "/v1/authorize", 8, args},
		ingest("1,000 at once: 32 KB of escapes", 1000, func() string { return fill(`\n&amp;%20`, 28_000) }),
	}
}

// limits sends inputs at and past each limit, and reports the server's peak memory.
func limits(o options) error {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return err
	}
	var failures []error
	fmt.Printf("%-34s %8s %8s  %s\n", "input", "peak MB", "CPU s", "answers")
	for _, in := range inputs() {
		if !only.MatchString(in.name) {
			continue
		}
		m, err := measure(o, in)
		if err == nil && m.peak > maxMemory {
			err = fmt.Errorf("%d MB is past %d", m.peak, maxMemory)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", in.name, err))
		}
		fmt.Printf("%-34s %8d %8.2f  %s\n", in.name, m.peak, m.cpu.Seconds(), m.answers)
	}
	return errors.Join(failures...)
}

// growth screens prose at sizes ten times apart.
func growth(o options) error {
	fmt.Printf("%10s %8s %12s\n", "bytes", "peak MB", "CPU ms a KB")
	for _, size := range []int{10_000, 100_000, 1_000_000, 10_000_000} {
		s, err := start(o)
		if err != nil {
			return err
		}
		_, _, err = s.send("/v1/inspect", inspection("ingest", injection)) // loads the detector
		before, rounds := s.cpu(), max(1, 2_000_000/size)
		for i := 0; i < rounds && err == nil; i++ {
			_, _, err = s.send("/v1/inspect", inspection("ingest", prose(size)))
		}
		fmt.Printf("%10d %8d %12.3f\n", size, s.peak(), (s.cpu()-before).Seconds()*1e6/float64(size*rounds))
		if err := errors.Join(err, s.stop()); err != nil {
			return err
		}
	}
	return nil
}

type measurement struct {
	peak    int
	cpu     time.Duration
	answers string
}

func measure(o options, in input) (measurement, error) {
	s, err := start(o)
	if err != nil {
		return measurement{}, err
	}
	var (
		body    = in.body()
		clients sync.WaitGroup
		mu      sync.Mutex
		seen    = map[string]int{}
	)
	for range in.clients {
		clients.Go(func() {
			status, text, failed := s.send(in.path, body)
			var a struct{ Verdict string }
			_ = json.Unmarshal(text, &a)
			mu.Lock()
			defer mu.Unlock()
			seen[strings.TrimSpace(fmt.Sprint(status, " ", a.Verdict))]++
			if failed != nil {
				err = failed
			}
		})
	}
	clients.Wait()
	var answers []string
	for _, answer := range slices.Sorted(maps.Keys(seen)) {
		answers = append(answers, fmt.Sprintf("%d × %s", seen[answer], answer))
	}
	m := measurement{s.peak(), s.cpu(), strings.Join(answers, ", ")}
	return m, errors.Join(err, s.stop())
}
