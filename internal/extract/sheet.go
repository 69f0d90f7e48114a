package extract

import (
	"strconv"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

const (
	sharedStringsPart = "xl/sharedStrings.xml"
	maxColumns        = 16384
	maxStyles         = 1 << 16
	maxStrings        = 2 << 20
	longString        = 32 // bytes from which a string that many cells repeat is read once
)

// A workbook holds what the sheets of an xlsx file share.
type workbook struct {
	strings []sharedString
	cells   []look
}

type sharedString struct {
	text         string
	hidden, used bool
}

// A sheet is the state of the sheet being read.
type sheet struct {
	hiddenColumns [][2]int
}

func (o *office) cellStyles() error {
	var fonts, fills []look
	return o.walk(o.entries["xl/styles.xml"], visitor{end: func(t trail) {
		switch e, list := t.up(0), t.up(1).name; {
		case len(fonts)+len(fills)+len(o.cells) > maxStyles:
		case list == "font" && e.name == "sz":
			t.up(1).look.points = points(e.attr("val"), 1)
		case list == "font" && e.name == "color":
			if t.up(1).look.ink = parseColour(e.attr("rgb")); e.attr("theme") == "0" {
				t.up(1).look.ink = white
			}
		case e.name == "fgColor":
			t.up(2).look.paper = max(parseColour(e.attr("rgb")), black)
		case list == "fonts":
			fonts = append(fonts, e.look)
		case list == "fills":
			fills = append(fills, e.look)
		case list == "cellXfs":
			o.cells = append(o.cells, nth(fonts, e.attr("fontId")).under(*nth(fills, e.attr("fillId"))))
		}
	}})
}

// nth returns the item with an index given in digits, or an empty one.
func nth[T any](list []T, index string) *T {
	if i, err := strconv.Atoi(strings.TrimSpace(index)); err == nil && i >= 0 && i < len(list) {
		return &list[i]
	}
	return new(T)
}

func (o *office) sharedStrings() error {
	var item strings.Builder
	total, hidden := 0, 0
	return o.walk(o.entries[sharedStringsPart], visitor{
		start: o.format,
		text: func(t trail, s string) {
			if t.up(0).name != "t" && !hasWords(s) {
				return
			}
			if t.up(1).name == "rPh" {
				item.WriteByte(' ')
			}
			if total += len(s); total > maxText {
				o.full = true
			} else if item.WriteString(s); t.up(0).look.hidden() {
				hidden += len(s)
			}
		},
		end: func(t trail) {
			if t.up(0).name == "si" || len(t) == 1 {
				o.strings = append(o.strings, sharedString{text: unescapeCell(item.String()), hidden: isHidden(hidden, item.Len())})
				o.full, hidden = o.full || len(o.strings) > maxStrings, 0
				item.Reset()
			}
		},
	})
}

var cellEscapePattern = text.Pattern(`_x[0-9A-Fa-f]{4}_`)

// unescapeCell undoes the escapes of cells, such as _x000D_. A control character becomes a space.
func unescapeCell(s string) string {
	if !strings.Contains(s, "_x") {
		return s
	}
	return cellEscapePattern().ReplaceAllStringFunc(s, func(escape string) string {
		n, _ := strconv.ParseUint(escape[2:6], 16, 16)
		return string(max(rune(n), ' '))
	})
}

// startCell works out whether a row or a cell can be seen.
func (o *office) startCell(s *sheet, t trail) {
	switch e := t.up(0); e.name {
	case "col":
		first, _ := strconv.Atoi(e.attr("min"))
		last, _ := strconv.Atoi(e.attr("max"))
		if isTrue(e.attr("hidden")) && len(s.hiddenColumns) < 256 {
			s.hiddenColumns = append(s.hiddenColumns, [2]int{first, last})
		}
	case "row":
		e.look.gone = isTrue(e.attr("hidden"))
	case "c":
		e.look = e.look.under(*nth(o.cells, e.attr("s")))
		column := 0
		for _, letter := range strings.TrimRight(e.attr("r"), "0123456789") {
			column = min(26*column+int(letter-'A')+1, maxColumns)
		}
		for _, hidden := range s.hiddenColumns {
			e.look.gone = e.look.gone || hidden[0] <= column && column <= hidden[1]
		}
	}
}

// cellValue adds a cell's text. A number can give no instruction.
func (o *office) cellValue(cell *element, value string, hidden bool) {
	if cell.attr("t") == "s" {
		shared := nth(o.strings, value)
		if shared.used && len(shared.text) >= longString {
			return
		}
		value, hidden, shared.used = shared.text, hidden || shared.hidden, true
	} else if strings.Trim(value, "0123456789.eE+-") == "" {
		return
	}
	o.write(value, hidden || cell.look.hidden(), false)
}

// endCell parts a cell from the next, unless it was empty.
func (w *writer) endCell() {
	if n := len(w.main.text); n > 0 && w.main.text[n-1] != '\t' && w.main.text[n-1] != '\n' {
		w.main.text = append(w.main.text, '\t')
	}
}

func (o *office) unusedStrings() {
	o.enter("strings that no cell shows")
	for _, s := range o.strings {
		if !s.used {
			o.aside(s.text, true)
		}
	}
}
