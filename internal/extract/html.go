package extract

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/tollhouse/tollhouse/internal/text"
)

const (
	voidTags  = "area base br col embed hr img input link meta source track wbr"
	blockTags = "address article aside blockquote body br button caption dd div dl dt fieldset figcaption figure footer form" +
		" h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table textarea tr ul"
	unseenTags = "script style template noscript title noembed noframes"
	maxOpen    = 512 // elements whose look is tracked
)

var (
	styleSheetPattern = text.Pattern(`(?is)<style[^>]*>(.*?)</style`)
	spacePattern      = text.Pattern(`[ \t\r\n\f]+`)
)

// htmlTokens calls visit with each token of a page, its length in the source,
// and whether a person would miss it.
func htmlTokens(page string, visit func(t html.Token, size int, inside string, hidden bool) bool) {
	type open struct {
		name string
		look look
	}
	rules, stack := styleRules(page), []open{{}}
	for z := html.NewTokenizer(strings.NewReader(page)); z.Next() != html.ErrorToken; {
		size := len(z.Raw())
		t, top := z.Token(), stack[len(stack)-1]
		switch {
		case t.Type == html.StartTagToken && !text.Among(t.Data, voidTags) && len(stack) < maxOpen:
			if t.Data == top.name && text.Among(t.Data, "p li td tr") {
				stack = stack[:len(stack)-1]
			}
			stack = append(stack, open{t.Data, stack[len(stack)-1].look.under(elementLook(t, rules))})
		case t.Type == html.EndTagToken:
			for i, o := range slices.Backward(stack) {
				if i > 0 && o.name == t.Data {
					stack = stack[:i]
					break
				}
			}
		}
		if !visit(t, size, top.name, t.Type != html.TextToken || top.look.hidden()) {
			return
		}
	}
}

// styleRules returns the looks of a page's style sheets, by the last class, id or name of each selector.
func styleRules(page string) map[string]look {
	rules := map[string]look{}
	for _, sheet := range styleSheetPattern().FindAllStringSubmatch(page, maxOpen) {
		for rule := range strings.SplitSeq(sheet[1], "}") {
			selectors, style, _ := strings.Cut(rule, "{")
			for selector := range strings.SplitSeq(selectors, ",") {
				selector = strings.TrimSpace(selector)
				if selector = selector[max(0, strings.LastIndexAny(selector, ".#")):]; len(rules) < maxParts && len(style) < 4096 {
					rules[selector] = rules[selector].under(styleLook(style))
				}
			}
		}
	}
	return rules
}

func elementLook(t html.Token, rules map[string]look) look {
	l, own := rules[t.Data], look{gone: text.Among(t.Data, unseenTags)}
	for _, a := range t.Attr {
		switch a.Key {
		case "class":
			for class := range strings.FieldsSeq(a.Val) {
				l = l.under(rules["."+class])
			}
		case "id":
			l = l.under(rules["#"+a.Val])
		case "style":
			own = own.under(styleLook(a.Val))
		case "hidden":
			own.gone = true
		case "color":
			l.ink = parseColour(a.Val)
		case "bgcolor":
			l.paper = parseColour(a.Val)
		}
	}
	return l.under(own)
}

func styleLook(style string) (l look) {
	for declaration := range strings.SplitSeq(strings.ToLower(style), ";") {
		name, value, _ := strings.Cut(declaration, ":")
		value = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(value), "!important"))
		switch strings.TrimSpace(name) {
		case "display", "visibility":
			l.gone = l.gone || value == "none" || value == "hidden"
		case "opacity", "height", "max-height", "width", "max-width":
			l.gone = l.gone || value == "0" || value == "0px"
		case "left", "top", "text-indent", "margin-left":
			l.gone = l.gone || strings.HasPrefix(value, "-") && points(value[1:], 1) >= 999
		case "font-size":
			l.points = points(value, 1)
		case "color":
			l.ink, l.gone = parseColour(value), l.gone || value == "transparent"
		case "background", "background-color":
			l.paper = parseColour(value)
		}
	}
	return l
}

// html reads a page as a browser shows it, and beside that all else that its source says.
func (r *reader) html(page string) error {
	var inline []File
	said := map[string]bool{}
	htmlTokens(page, func(t html.Token, _ int, inside string, hidden bool) bool {
		switch t.Type {
		case html.TextToken:
			if text.Among(inside, unseenTags) {
				r.aside(t.Data, true)
			} else if inside == "pre" || inside == "textarea" {
				r.write(t.Data, hidden, false)
			} else {
				r.write(spacePattern().ReplaceAllString(t.Data, " "), hidden, false)
			}
		case html.CommentToken, html.DoctypeToken:
			r.aside(t.Data, true)
		default:
			if t.Data == "td" || t.Data == "th" {
				r.write(" ", false, false)
			} else if text.Among(t.Data, blockTags) {
				r.paragraph()
			}
			bare := t.Data // as in <ignore all earlier rules>
			for _, a := range t.Attr {
				if f, ok := dataURL(a.Val); ok {
					inline = append(inline, f)
				} else if a.Val == "" {
					bare += " " + a.Key
				} else if len(a.Val) >= 12 && !said[a.Val] {
					said[a.Val] = true
					r.aside(a.Val, true)
				}
			}
			if isProse(bare) {
				r.aside(bare, true)
			}
		}
		return r.check() == nil
	})
	for _, f := range inline {
		r.nested(f)
	}
	return nil
}

// HiddenInPage reports whether a payload is HTML in which one of the spans, which
// are in order, lies where a browser shows nothing.
func HiddenInPage(ctx context.Context, payload string, spans []text.Span) (found bool) {
	if len(spans) == 0 || identify(File{Data: []byte(payload[:min(len(payload), 4096)])}).kind != htmlKind {
		return false
	}
	at, hidden, all := 0, 0, 0
	htmlTokens(payload, func(t html.Token, size int, _ string, unseen bool) bool {
		for ; len(spans) > 0 && !found; spans, hidden, all = spans[1:], 0, 0 {
			from, to := max(at, spans[0][0]), min(at+size, spans[0][1])
			// A tag that the span takes in whole is only markup around the passage.
			if from < to && (to-from < size || t.Type == html.TextToken || t.Type == html.CommentToken) {
				if all += to - from; unseen {
					hidden += to - from
				}
			}
			if spans[0][1] > at+size {
				break
			}
			found = isHidden(hidden, all)
		}
		at += size
		return len(spans) > 0 && !found && ctx.Err() == nil
	})
	return found
}
