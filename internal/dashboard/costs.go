package dashboard

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/ledger"
)

const (
	costRows, costRowsAlone = 10, 200
	maxTagCards             = 8
)

type costsView struct {
	Query   url.Values
	Choices []choice
	Total   ledger.Cost
	Cards   []costCard
	// OtherTags have no card of their own.
	OtherTags []option
}

// A costCard sums the charges in one way.
type costCard struct {
	By, Title string
	Ranks     []rank
	Hidden    int64
	URL       string
}

func (d *dashboard) costs(r *http.Request) (page, error) {
	q := r.URL.Query()
	query := ledger.CostQuery{Agent: agentOf(r)}
	var err error
	if query.Since, query.Until, err = days(q); err != nil {
		return page{}, err
	}
	v, ways, rows := costsView{Query: q, Choices: d.agentChoice(r)}, []string{q.Get("by")}, costRowsAlone
	if ways[0] == "" {
		tags, err := d.tagNames(r, query)
		if err != nil {
			return page{}, err
		}
		ways, rows = []string{"agent"}, costRows
		for i, tag := range tags {
			if i < maxTagCards {
				ways = append(ways, "tag:"+tag)
			} else {
				v.OtherTags = append(v.OtherTags, option{relink("/costs", q, "by", "tag:"+tag), asIs(tag)})
			}
		}
		ways = append(ways, "model", "phase", "day")
	}
	for i, by := range ways {
		query.By = by
		sums, err := d.Ledger.Costs(r.Context(), query)
		if err != nil {
			return page{}, err
		}
		var most int64
		for _, sum := range sums {
			if most = max(most, sum.Cost.NanoUSD); i == 0 {
				v.Total = addCost(v.Total, sum.Cost)
			}
		}
		if by == "day" {
			slices.Reverse(sums)
		}
		card := costCard{By: by, Title: "By " + asIs(strings.TrimPrefix(by, "tag:")), Hidden: int64(max(len(sums)-rows, 0))}
		for _, sum := range sums[:min(len(sums), rows)] {
			card.Ranks = append(card.Ranks, rank{cmp.Or(sum.Key, "(none)"), cost(sum.Cost), plural(sum.Cost.Charges, "charge"), share(sum.Cost.NanoUSD, most)})
		}
		if len(ways) > 1 {
			card.URL = relink("/costs", q, "by", by)
		}
		v.Cards = append(v.Cards, card)
	}
	return page{template: "costs", Title: "Costs", Section: "costs", Body: v}, nil
}

// tagNames leaves out the tags of other agents, if the page is about one.
func (d *dashboard) tagNames(r *http.Request, q ledger.CostQuery) ([]string, error) {
	tags, err := d.Ledger.TagNames(r.Context(), maxOptions)
	if q.Agent == "" {
		return tags, err
	}
	return slices.DeleteFunc(tags, func(tag string) bool {
		sums, failed := d.Ledger.Costs(r.Context(), ledger.CostQuery{By: "tag:" + tag, Agent: q.Agent, Limit: 2})
		err = cmp.Or(err, failed)
		return !slices.ContainsFunc(sums, func(sum ledger.CostRow) bool { return sum.Key != "" })
	}), err
}
