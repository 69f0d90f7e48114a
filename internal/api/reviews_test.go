package api

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

func TestRolesAndReviewRoutes(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, token := range []string{"", "s3cret"} {
		l, err := sqlite.Open(t.Context(), ":memory:")
		must(err)
		defer l.Close(context.Background())
		policy, err := tollhouse.ParsePolicy("agent.yaml", []byte(`{name: shop, actions: {refund: {always: ask}}, settings: {builtin_detector: false},
			review: {keep: 1d, approvals: inbox, notify: [{url: "http://127.0.0.1/hook-secret", on: [budget]}]}}`))
		must(err)
		fw, err := tollhouse.New(policy, &tollhouse.Options{Ledger: l})
		must(err)
		h, keys := New(Config{Firewall: fw, Token: token}), map[string]string{"forged": keyPrefix + "X", "token": token}
		for name, k := range map[string]ledger.AccessKey{"agent": {Role: "agent"}, "viewer": {Role: "viewer"}, "reviewer": {Role: "reviewer"}, "elsewhere": {Role: "reviewer", Agent: "bank"}} {
			var hash string
			keys[name], hash = NewKey()
			k.Name = name
			must(l.Shared().AddKey(t.Context(), k, hash))
		}
		as := func(name string) []string { return []string{"Authorization", "Bearer " + keys[name]} }
		const refund = `{"conversation_id": "c", "tool": "refund", "args": {"amount": 450}`
		id := answer[tollhouse.Decision](t, call(h, "POST", "/v1/authorize", refund+"}", as("agent")...), 200).Approval

		for route, allowed := range map[string]string{
			"POST /v1/authorize": "agent nobody", "GET /v1/policy": "agent viewer reviewer nobody", "GET /v1/decisions": "viewer reviewer nobody",
			"GET /v1/reviews": "reviewer", "GET /v1/reviews/" + id: "reviewer", "GET /v1/reviews/cases": "reviewer", "GET /v1/clearances": "reviewer",
		} {
			method, path, _ := strings.Cut(route, " ")
			for _, name := range strings.Fields("agent viewer reviewer nobody forged") {
				w := call(h, method, path, refund+"}", as(name)...)
				if want := slices.Contains(strings.Fields(allowed), name) && (name != "nobody" || token == ""); (w.Code == 200) != want || strings.Contains(w.Body.String(), "hook-secret") {
					t.Errorf("with the token %q, %s gives %s %d: %s", token, route, name, w.Code, w.Body)
				}
			}
		}
		const approve = `{"answer": "approve", "note": "fine"}`
		wantError(t, call(h, "POST", "/v1/reviews/"+id, approve, as("agent")...), 403, "forbidden_role", "--role reviewer")
		wantError(t, call(h, "POST", "/v1/reviews/"+id, approve), 401, "unauthorized", "reviewer's key")
		wantError(t, call(h, "POST", "/v1/reviews/"+id, approve, as("elsewhere")...), 404, "no_review", id)
		wantError(t, call(h, "POST", "/v1/reviews/"+id, `{"answer": "attack"}`, as("reviewer")...), 400, "invalid_request", "approve or reject")
		wantError(t, call(h, "GET", "/v1/reviews?state=open", "", as("reviewer")...), 400, "invalid_request", "pending")
		wantError(t, call(h, "GET", "/v1/decisions?tool=x", "", as("viewer")...), 400, "invalid_request", "boundary")
		pending := answer[struct {
			Reviews []struct {
				ID, Kind, Tool string
				Args           struct{ Amount int }
			}
		}](t, call(h, "GET", "/v1/reviews?state=pending", "", as("reviewer")...), 200).Reviews
		if len(pending) != 1 || pending[0].ID != id || pending[0].Kind != "call" || pending[0].Tool != "refund" || pending[0].Args.Amount != 450 {
			t.Errorf("pending: %+v", pending)
		}
		answer[any](t, call(h, "POST", "/v1/reviews/"+id, approve, as("reviewer")...), 200)
		wantError(t, call(h, "POST", "/v1/reviews/"+id, `{"answer": "reject"}`, as("reviewer")...), 409, "settled", "reviewer has approved it")
		if d := answer[tollhouse.Decision](t, call(h, "POST", "/v1/authorize", refund+`, "wait": 60}`, as("agent")...), 200); d.Action != tollhouse.ActionPass {
			t.Errorf("once approved: %+v", d)
		}

		var rows []string
		for cursor := ""; len(rows) == 0 || cursor != ""; {
			page := answer[struct {
				Decisions []ledger.Decision
				Next      string
			}](t, call(h, "GET", "/v1/decisions?limit=1&conversation_id=c&cursor="+cursor, "", as("viewer")...), 200)
			rows, cursor = append(rows, page.Decisions[0].Outcome+page.Decisions[0].By), page.Next
		}
		if got := strings.Join(rows, ","); got != ",approvedreviewer,held" {
			t.Errorf("the rows are %q", got)
		}

		must(l.Shared().RevokeKey(t.Context(), "viewer"))
		wantError(t, call(h, "GET", "/v1/decisions", "", as("viewer")...), 401, "unauthorized", "")
		must(l.Shared().RevokeKey(t.Context(), "reviewer"))
		must(l.Close(t.Context()))
		wantError(t, call(h, "GET", "/v1/policy", "", as("reviewer")...), 503, "unavailable", "cannot be checked")
		answer[any](t, call(h, "POST", "/v1/inspect", `{"payload": "hi", "cls": "request"}`, as("agent")...), 200)
	}
}
