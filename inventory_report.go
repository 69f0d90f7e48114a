package tollhouse

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"
)

func (f *Firewall) inventoryReport(adapter string, inv Inventory) string {
	var classes []string
	for _, class := range allClasses {
		if f.ModeFor(class) != ModeOff {
			classes = append(classes, string(class))
		}
	}
	lines := []string{oneLine(fmt.Sprintf("Tollhouse · %s · adapter=%s · classes=%s",
		cmp.Or(f.Policy().Name, "agent"), cmp.Or(adapter, "none"), cmp.Or(strings.Join(classes, ","), "none")))}

	const note = 5 // the last column, which is not padded
	rows := [][]string{{"boundary", "kind", "hook", "class", "mode", "note"}}
	for _, e := range inv.Boundaries {
		row := []string{e.Name, e.Kind, e.Hook, string(e.Class), string(e.Mode)}
		for i, cell := range row {
			row[i] = cmp.Or(oneLine(cell), "—")
		}
		rows = append(rows, append(row, oneLine(e.reportNote())))
	}
	var widths [note]int
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], uniseg.StringWidth(row[i]))
		}
	}
	for _, row := range rows {
		for i, width := range widths {
			row[i] += strings.Repeat(" ", width-uniseg.StringWidth(row[i]))
		}
		lines = append(lines, strings.TrimRight(" "+strings.Join(row, "  "), " "))
	}
	for _, n := range inv.Notes {
		lines = append(lines, "note: "+n)
	}
	return strings.Join(lines, "\n")
}

func (e InventoryEntry) reportNote() string {
	var notes []string
	if e.Class == Recall {
		notes = append(notes, "integrity mode (declared: recall)")
	}
	if len(e.Rules) > 0 {
		notes = append(notes, "rules: ["+strings.Join(e.Rules, "; ")+"]")
	}
	if e.Expects != "" {
		notes = append(notes, "expects: "+e.Expects)
	}
	if e.Note != "" {
		notes = append(notes, e.Note)
	}
	return strings.Join(notes, "; ")
}

// oneLine keeps a tool's description, which a stranger may have written, from
// breaking the table or steering the terminal.
func oneLine(s string) string {
	var b strings.Builder
	for _, r := range strings.Join(strings.Fields(s), " ") {
		if strconv.IsPrint(r) || r == '\u200c' || r == '\u200d' {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
