// Package review puts a person in the loop. A [Desk] holds what one agent's
// firewall stopped, and applies the answers that reviewers give in the [Inbox].
package review

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/ledger"
)

// The kinds of review.
const (
	KindText = "text"
	KindCall = "call"
)

// The states of a review.
const (
	Pending    = ledger.ReviewPending
	Expired    = ledger.ReviewExpired
	FalseAlarm = ledger.ReviewFalseAlarm
	Cleared    = ledger.ReviewCleared
	Attack     = "attack"
	Approved   = "approved"
	Rejected   = "rejected"
	Asked      = "asked"   // a call about which the agent's framework asks its own user
	Refused    = "refused" // a call that no answer can pass
)

// States lists them all.
var States = []string{Pending, Approved, Rejected, FalseAlarm, Attack, Cleared, Expired, Asked, Refused}

// answers gives, for each kind, the state that an answer leads to.
var answers = map[string]map[string]string{
	KindCall: {"approve": Approved, "reject": Rejected},
	KindText: {"false_alarm": FalseAlarm, "attack": Attack},
}

// The errors of a request that the ledger could serve wrap one of these.
var (
	ErrNotFound = errors.New("there is no such review")
	ErrInvalid  = errors.New("invalid request")
	ErrSettled  = errors.New("the review cannot be answered")
)

const maxNote = 2000

// Contents is the part of a review that is encrypted. Credentials in it are masked.
type Contents struct {
	Text  string   `json:"text,omitempty"`
	Spans [][2]int `json:"spans,omitempty"`
	// Decoded has what a model reads in the passages that were hidden or encoded.
	Decoded []string `json:"decoded,omitempty"`
	// Places say where in a document the passages are.
	Places  []string `json:"places,omitempty"`
	Content string   `json:"content,omitempty"` // the kind of text that the boundary carries
	// Explanation is a judge's or a classifier's own.
	Explanation string `json:"explanation,omitempty"`
	// Args is a call's, or that of the call which returned a text.
	Args   json.RawMessage `json:"args,omitempty"`
	Values []Value         `json:"values,omitempty"`
	// Request is what the user had asked.
	Request string `json:"request,omitempty"`
	// Clipped says that not all of a long text or call was kept.
	Clipped bool `json:"clipped,omitempty"`
	// Prints are what a false alarm clears. They are not shown.
	Prints []string `json:"prints,omitempty"`
}

// An Item is a review as a reviewer sees it.
type Item struct {
	ledger.Review
	Contents
	Tool string `json:"tool,omitempty"`
	// Missing says why there are no contents.
	Missing string `json:"missing,omitempty"`
}

// Partial reports whether Values may leave out some of the arguments.
func (c Contents) Partial() bool {
	return len(c.Values) == 0 || len(c.Values) >= maxValues || slices.ContainsFunc(c.Values, func(v Value) bool { return len(v.Value) >= maxShown })
}

// Passage returns the start of what was flagged, or of a call's arguments.
func (c Contents) Passage() string {
	s := cmp.Or(c.Text, string(c.Args))
	if len(c.Decoded) > 0 {
		s = c.Decoded[0]
	} else if len(c.Spans) > 0 {
		s = c.Text[c.Spans[0][0]:c.Spans[0][1]]
	}
	return strings.Join(strings.Fields(text.Clip(s, 400)), " ")
}

// An Inbox is the reviewers' side of a ledger.
type Inbox struct {
	Ledger *ledger.Ledger
	// Agent, if set, hides the reviews of all others.
	Agent string
}

func (in Inbox) open(r ledger.Review) Item {
	item := Item{Review: r}
	if r.Kind == KindCall {
		item.Tool = r.Boundary
	}
	switch {
	case r.Sealed != nil:
		plain, err := in.Ledger.Inbox().Unseal(r.ID, r.Sealed)
		if err == nil {
			err = json.Unmarshal(plain, &item.Contents)
		}
		if err != nil {
			item.Missing = fmt.Sprintf("It cannot be read: %v.", err)
		}
	case r.EraseAt.After(r.At):
		item.Missing = "It has been erased."
	default:
		item.Missing = "It was not kept: set review.keep in the policy to keep later ones."
	}
	item.Sealed, item.Likeness = nil, ""
	return item
}

func shown(item Item) Item {
	item.Prints = nil
	return item
}

// List returns a page of reviews, newest first, and the Before of the next page or 0.
func (in Inbox) List(ctx context.Context, q ledger.ReviewQuery) (items []Item, next int64, err error) {
	if q.State != "" && !slices.Contains(States, q.State) {
		return nil, 0, fmt.Errorf("%w: there is no state %.40q: use %s", ErrInvalid, q.State, strings.Join(States, ", "))
	} else if q.Kind != "" && answers[q.Kind] == nil {
		return nil, 0, fmt.Errorf("%w: there is no kind %.40q: use call or text", ErrInvalid, q.Kind)
	}
	limit := min(cmp.Or(q.Limit, 50), 100)
	q.Limit, q.Agent = limit+1, cmp.Or(in.Agent, q.Agent)
	page, err := in.Ledger.Inbox().Reviews(ctx, q)
	if len(page) > limit {
		page, next = page[:limit], page[limit-1].Seq
	}
	items = make([]Item, len(page))
	for i, r := range page {
		items[i] = shown(in.open(r))
	}
	return items, next, err
}

func (in Inbox) each(ctx context.Context, state string, fn func(Item) error) (err error) {
	for q, more := (ledger.ReviewQuery{State: state}), true; more && err == nil; more = q.Before > 0 {
		var items []Item
		items, q.Before, err = in.List(ctx, q)
		for _, item := range items {
			err = cmp.Or(err, fn(item))
		}
	}
	return err
}

func notFound(id string) error {
	return fmt.Errorf("%w as %.80q: check the id; it may also have been pruned", ErrNotFound, id)
}

// Get returns one review.
func (in Inbox) Get(ctx context.Context, id string) (Item, error) {
	items, _, err := in.List(ctx, ledger.ReviewQuery{ID: cmp.Or(id, " "), Limit: 1})
	if len(items) == 0 {
		return Item{}, cmp.Or(err, notFound(id))
	}
	return items[0], err
}

// Next returns the id of the review to answer after one, or "". Calls come first, since an agent waits for each.
func (in Inbox) Next(ctx context.Context, after ledger.Review) (string, error) {
	queries := []ledger.ReviewQuery{{Kind: KindCall}, {Kind: KindText}}
	switch after.Kind {
	case KindCall:
		queries = []ledger.ReviewQuery{{Kind: KindCall, Before: after.Seq}, {Kind: KindText}, {Kind: KindCall}}
	case KindText:
		queries = slices.Insert(queries, 0, ledger.ReviewQuery{Kind: KindText, Before: after.Seq})
	}
	for _, q := range queries {
		q.State, q.Agent, q.Limit = Pending, in.Agent, 2
		page, err := in.Ledger.Inbox().Reviews(ctx, q)
		if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(page, func(r ledger.Review) bool { return r.ID != after.ID }); i >= 0 {
			return page[i].ID, nil
		}
	}
	return "", nil
}
