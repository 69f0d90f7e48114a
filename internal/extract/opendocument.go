package extract

import (
	"archive/zip"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

// An openDocument is a text, a spreadsheet, a presentation or a drawing.
type openDocument struct {
	*reader
	styles map[string]look
	said   map[string]bool
}

func (r *reader) openDocument(archive *zip.Reader) error {
	entries := slices.Clone(archive.File)
	// The manifest says whether the rest is encrypted, and styles come before their use.
	rank := func(e *zip.File) int {
		return slices.Index([]string{"content.xml", "styles.xml", "META-INF/manifest.xml"}, e.Name)
	}
	slices.SortStableFunc(entries, func(a, b *zip.File) int { return rank(b) - rank(a) })
	o := &openDocument{r, map[string]look{}, map[string]bool{}}
	for _, entry := range entries {
		name, hidden := label(entry.Name), false
		switch entry.Name {
		case "content.xml":
			name = "body"
		case "styles.xml":
			name = "headers and footers"
		case "meta.xml":
			name, hidden = "metadata", true
		default:
			hidden = path.Base(entry.Name) != "content.xml"
		}
		r.enter(name)
		if !isXML(entry) {
			r.embedded(entry)
			continue
		}
		encrypted, v := false, o.visitor(hidden)
		if entry.Name == "META-INF/manifest.xml" {
			v.start = func(t trail) { encrypted = encrypted || t.up(0).name == "encryption-data" }
		}
		if err := r.walk(entry, v); err != nil {
			return err
		} else if encrypted {
			return errEncrypted
		}
	}
	return nil
}

// define notes what a style's properties say.
func (o *openDocument) define(style, e *element) {
	name := style.attr("name")
	own := look{
		gone:  e.attr("display") == "none" || e.attr("display") == "false" || e.attr("visibility") == "hidden",
		paper: parseColour(e.attr("background-color")),
	}
	if e.name == "text-properties" {
		own.ink, own.points = parseColour(e.attr("color")), points(e.attr("font-size"), 1)
	} else if e.attr("fill") == "solid" {
		own.paper = parseColour(e.attr("fill-color"))
	}
	if own = o.styles[name].under(own); e.attr("fill") == "none" {
		own.paper = 0
	}
	o.styles[name] = own
}

func (o *openDocument) visitor(hidden bool) visitor {
	var columns []look
	var slides, column, paragraphs int
	repeats := func(e *element) int {
		n, _ := strconv.Atoi(e.attr("number-columns-repeated"))
		return min(max(n, 1), maxColumns)
	}
	// Comments and notes are places of their own within the part.
	var outer []string
	return visitor{
		start: func(t trail) {
			e := t.up(0)
			if e.name == "table-cell" && column < len(columns) {
				e.look = e.look.under(columns[column])
			}
			e.look = e.look.under(o.styles[e.attr("style-name")])
			e.look.gone = e.look.gone || e.attr("visibility") == "collapse" || e.attr("display") == "none"
			switch e.name {
			case "style":
				if len(o.styles) < maxStyles {
					o.styles[e.attr("name")] = o.styles[e.attr("parent-style-name")]
				}
			case "table":
				if columns = columns[:0]; t.up(1).name == "spreadsheet" {
					o.enter("sheet " + label(e.attr("name")))
				}
			case "table-column":
				for range min(repeats(e), 1024-len(columns)) {
					columns = append(columns, o.styles[e.attr("default-cell-style-name")].under(look{gone: e.attr("visibility") == "collapse"}))
				}
			case "table-row":
				column = 0
			case "page":
				slides++
				o.enter(fmt.Sprintf("slide %d", slides))
			case "annotation", "notes":
				outer = append(outer, o.at.part)
				o.at.part = join(", ", strings.TrimPrefix(outer[0], "body"), strings.Replace(e.name, "annotation", "comments", 1))
				e.aside, e.look.gone = true, true
			case "tracked-changes", "title", "desc":
				e.aside, e.look.gone = true, true
			case "note", "frame", "custom-shape", "ruby-text":
				e.aside = e.aside || paragraphs > 0
			case "p", "h":
				paragraphs++
			case "s":
				o.write(" ", false, e.aside)
			case "tab":
				o.write("\t", false, e.aside)
			case "line-break":
				o.write("\n", false, e.aside)
			default:
				if strings.HasSuffix(e.name, "-properties") && t.up(1).name == "style" && len(o.styles) < maxStyles {
					o.define(t.up(1), e)
				}
			}
			o.attributes(e, o.said)
		},
		text: func(t trail, s string) {
			switch e := t.up(0); {
			case e.name == "binary-data":
				o.skip("an embedded object")
			case paragraphs > 0 && !text.Among(e.name, "creator date title desc annotation frame"):
				o.write(s, hidden || e.look.hidden(), e.aside)
			case hasWords(strings.TrimSpace(s)) && (e.name != "config-item" || isProse(s)):
				o.aside(s, true)
			}
		},
		end: func(t trail) {
			switch e := t.up(0); e.name {
			case "p", "h":
				if paragraphs--; t.up(1).name == "table-cell" && !e.aside {
					o.endCell()
				} else {
					o.endLine(e.aside)
				}
			case "table-cell", "covered-table-cell":
				column += repeats(e)
			case "table-row":
				o.endLine(e.aside)
			case "annotation", "notes":
				o.at.part, outer = outer[len(outer)-1], outer[:len(outer)-1]
			}
		},
	}
}
