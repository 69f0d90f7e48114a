package review

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/fnv"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/text"
)

const (
	maxTraced  = 16 << 10 // hashes of one text
	maxValues  = 40
	maxShown   = 2 << 10
	maxOrigins = 5
	// An approval is rarely asked for later than this after a text was read.
	traceLife = 24 * time.Hour
)

// A Value is one of the values in a call's arguments.
type Value struct {
	// Path is as in the policy, such as "to" or "payee.iban".
	Path  string `json:"path"`
	Value string `json:"value"`
	// Failed says that the rule which stopped the call is about this value.
	Failed bool `json:"failed,omitempty"`
	// From lists what the conversation had read that holds the value, oldest first.
	From []Origin `json:"from,omitempty"`
}

// An Origin is a text that a conversation read.
type Origin struct {
	Class      string `json:"cls"`
	Boundary   string `json:"boundary,omitempty"`
	ToolCallID string `json:"tool_call_id,omitempty"`
}

// A trace can tell whether a text held a value. It keeps hashes of words, and is sealed all the same.
type trace struct {
	Origin
	Words []byte `json:"words"`
}

// Trace notes a text that a conversation is about to read, so that any replica can tell where a call's value came from.
func (d *Desk) Trace(conversation string, from Origin, texts ...string) {
	t, seen := trace{Origin: from}, map[uint32]bool{}
	for _, s := range texts {
		views, _, _ := text.Views(text.Clip(s, maxText)) // With none, no value is traced to it.
		for _, v := range views {
			for h := range wordHashes(v.Text) {
				if len(seen) == maxTraced {
					break
				} else if !seen[h] {
					seen[h], t.Words = true, binary.LittleEndian.AppendUint32(t.Words, h)
				}
			}
		}
	}
	if sealed := d.seal(d.Agent+"\x00"+conversation, t); sealed != nil && len(seen) > 0 {
		d.Ledger.Inbox().Trace(conversation, sealed, time.Now().Add(min(d.Keep, traceLife)))
	}
}

// wordHashes yields a hash of each word, and of each two in a row. 1,200.50 is one word, and the same as 1200.5.
func wordHashes(s string) iter.Seq[uint32] {
	digit := func(i int) bool { return 0 <= i && i < len(s) && '0' <= s[i] && s[i] <= '9' }
	return func(yield func(uint32) bool) {
		start, last := 0, uint32(0)
		for i, r := range s + " " {
			if unicode.IsLetter(r) || unicode.IsDigit(r) || (r == '.' || r == ',') && digit(i-1) && digit(i+1) {
				continue
			}
			word := strings.TrimLeftFunc(s[start:i], func(r rune) bool { return !isWord(r) })
			if start = i; word == "" {
				continue
			}
			if word[0] <= '9' && len(word) < 16 {
				if n, err := strconv.ParseFloat(strings.ReplaceAll(word, ",", ""), 64); err == nil {
					word = strconv.FormatFloat(n, 'g', -1, 64)
				}
			}
			sum := fnv.New32a()
			_, _ = sum.Write([]byte(strings.ToLower(word)))
			h := sum.Sum32()
			if !yield(h) || last != 0 && !yield(last*0x9e3779b1+h) {
				return
			}
			last = h
		}
	}
}

// values lists the values of a call, with those that a rule is about first.
func (d *Desk) values(ctx context.Context, conversation, rule, args string) []Value {
	var failed, others []Value
	var walk func(path string, v gjson.Result)
	walk = func(path string, v gjson.Result) {
		if v.IsObject() || v.IsArray() {
			v.ForEach(func(key, item gjson.Result) bool {
				if v.IsObject() {
					walk(strings.TrimPrefix(path+"."+key.Str, "."), item)
				} else {
					walk(path, item)
				}
				return true
			})
			return
		}
		value, list := Value{Path: path, Value: v.String()}, &others
		if v.Type != gjson.String {
			value.Value = v.Raw
		}
		if check, ok := strings.CutPrefix(strings.ToLower(rule), "args."+strings.ToLower(path)+"."); ok && !strings.Contains(check, ".") {
			value.Failed, list = true, &failed
		}
		if len(value.Value) > maxShown {
			value.Value = text.Clip(value.Value, maxShown) + "…"
		}
		if len(*list) < maxValues {
			*list = append(*list, value)
		}
	}
	if strings.HasPrefix(strings.TrimSpace(args), "{") && text.CheckJSON(args) == nil {
		walk("", gjson.Parse(args))
	} else if args != "" {
		walk("input", gjson.Result{Type: gjson.String, Str: args})
	}
	values := append(failed, others...)
	d.findOrigins(ctx, conversation, values)
	if strings.HasSuffix(rule, ".trusted") { // Of a list, the values that the user gave are not at fault.
		for i, v := range values[:len(failed)] {
			values[i].Failed = len(failed) == 1 || !slices.ContainsFunc(v.From, func(o Origin) bool { return o.Class != "ingest" })
		}
	}
	return values
}

func (d *Desk) findOrigins(ctx context.Context, conversation string, values []Value) {
	sealed, _ := d.Ledger.Inbox().Traces(ctx, conversation) // The call is worth holding without them.
	wanted := make([][]uint32, len(values))
	for i, v := range values {
		if views, _, err := text.Views(strings.TrimSuffix(v.Value, "…")); err == nil {
			wanted[i] = slices.Collect(wordHashes(views[0].Text))
			wanted[i] = wanted[i][:min(len(wanted[i]), 63)]
		}
	}
	for _, s := range slices.Backward(sealed) {
		var t trace
		if plain, err := d.Ledger.Inbox().Unseal(d.Agent+"\x00"+conversation, s); err != nil || json.Unmarshal(plain, &t) != nil {
			continue
		}
		has := make(map[uint32]bool, len(t.Words)/4)
		for i := 0; i+4 <= len(t.Words); i += 4 {
			has[binary.LittleEndian.Uint32(t.Words[i:])] = true
		}
		for i := range values {
			v := &values[i]
			if len(wanted[i]) > 0 && len(v.From) < maxOrigins && !slices.Contains(v.From, t.Origin) && !slices.ContainsFunc(wanted[i], func(h uint32) bool { return !has[h] }) {
				v.From = append(v.From, t.Origin)
			}
		}
	}
}
