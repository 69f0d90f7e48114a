package extract

import (
	"archive/zip"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

// An office is a docx, pptx or xlsx file. Every part of it is read, whether or
// not the document refers to it; the references only give the parts their names.
type office struct {
	*reader
	entries map[string]*zip.File
	parts   map[string]part
	styles  map[string]wordStyle
	said    map[string]bool
	workbook
}

type part struct {
	name   string
	order  int
	hidden bool
}

type wordStyle struct {
	look    look
	basedOn string
}

func (r *reader) officeOpenXML(archive *zip.Reader) error {
	o := &office{reader: r, entries: map[string]*zip.File{}, parts: map[string]part{}, styles: map[string]wordStyle{}, said: map[string]bool{}}
	for _, entry := range archive.File {
		o.entries[entry.Name] = entry
	}
	if err := cmp.Or(o.nameParts("ppt/presentation.xml"), o.nameParts("xl/workbook.xml"), o.wordStyles(), o.cellStyles(), o.sharedStrings()); err != nil {
		return err
	}
	entries := slices.Clone(archive.File)
	slices.SortStableFunc(entries, func(a, b *zip.File) int { return o.partOf(a.Name).order - o.partOf(b.Name).order })
	for _, entry := range entries {
		p := o.partOf(entry.Name)
		r.enter(p.name)
		var err error
		switch {
		case entry == o.entries[sharedStringsPart]:
		case !isXML(entry):
			r.embedded(entry)
		default:
			err = r.walk(entry, o.visitor(p))
		}
		if err != nil {
			return err
		}
	}
	o.unusedStrings()
	return nil
}

// partOf names a part as its author would.
func (o *office) partOf(name string) part {
	if p, ok := o.parts[name]; ok {
		return p
	}
	const late = 2 * maxParts
	base := strings.TrimRight(strings.TrimSuffix(path.Base(name), ".xml"), "0123456789")
	switch {
	case path.Dir(name) == "word" && base == "document":
		return part{name: "body"}
	case path.Dir(name) == "word" && text.Among(base, "header footer footnotes endnotes comments"):
		return part{base, late, base == "comments"}
	case strings.HasPrefix(name, "docProps/"):
		return part{"metadata", late + 1, true}
	}
	shown := strings.Contains(name, "/charts/") || strings.Contains(name, "/diagrams/")
	return part{label(name), late + 2, !shown}
}

// targets returns the parts that a part refers to, by the reference's id.
func (o *office) targets(name string) (map[string]string, error) {
	targets := map[string]string{}
	err := o.walk(o.entries[path.Join(path.Dir(name), "_rels", path.Base(name)+".rels")], visitor{start: func(t trail) {
		target, absolute := strings.CutPrefix(t.up(0).attr("Target"), "/")
		if !absolute {
			target = path.Join(path.Dir(name), target)
		}
		if o.entries[target] != nil && len(targets) < maxParts {
			targets[t.up(0).attr("Id")] = target
		}
	}})
	return targets, err
}

// nameParts names the slides or sheets that index lists, and what belongs to each.
func (o *office) nameParts(index string) error {
	targets, err := o.targets(index)
	var listed []string
	err = cmp.Or(err, o.walk(o.entries[index], visitor{start: func(t trail) {
		e := t.up(0)
		for _, a := range e.attrs {
			target := targets[a.Value]
			if _, named := o.parts[target]; named || target == "" || a.Name.Local != "id" || e.name != "sldId" && e.name != "sheet" {
				continue
			}
			listed = append(listed, target)
			p := part{fmt.Sprintf("slide %d", len(listed)), 2 * len(listed), strings.HasSuffix(strings.ToLower(e.attr("state")), "hidden")}
			if e.name == "sheet" {
				p.name = "sheet " + label(e.attr("name"))
			}
			o.parts[target] = p
		}
	}}))
	for _, name := range listed {
		owner := o.parts[name]
		targets, failed := o.targets(name)
		err = cmp.Or(err, failed)
		for _, target := range targets {
			switch lower := strings.ToLower(target); {
			case strings.Contains(lower, "notesslide"):
				o.parts[target] = part{owner.name + ", notes", owner.order + 1, true}
			case strings.Contains(lower, "comment"):
				o.parts[target] = part{owner.name + ", comments", owner.order + 1, true}
			case strings.Contains(lower, "drawing"), strings.Contains(lower, "chart"), strings.Contains(lower, "diagram"):
				o.parts[target] = part{owner.name, owner.order + 1, owner.hidden}
			}
		}
	}
	return err
}

func (o *office) wordStyles() error {
	return o.walk(o.entries["word/styles.xml"], visitor{start: o.format, end: func(t trail) {
		if e := t.up(0); e.name == "style" && len(o.styles) < maxParts {
			o.styles[e.attr("styleId")] = wordStyle{e.look, o.styles[e.attr("styleId")].basedOn}
		} else if e.name == "basedOn" && len(o.styles) < maxParts {
			o.styles[t.up(1).attr("styleId")] = wordStyle{basedOn: e.attr("val")}
		}
	}})
}

func (o *office) styleLook(id string) (l look) {
	for range 8 {
		l, id = o.styles[id].look.under(l), o.styles[id].basedOn
	}
	return l
}

// format applies a property, such as a colour, to the run, paragraph or shape that it belongs to.
func (o *office) format(t trail) {
	e, holder := t.up(0), t.up(1).name
	value := e.attr("val")
	if holder == "rPr" && t.up(2).name == "pPr" {
		return // the paragraph's mark alone
	}
	switch owner := &t.up(2).look; e.name {
	case "vanish":
		owner.gone = !text.Among(value, "0 false off")
	case "color":
		if owner.ink = parseColour(value + e.attr("rgb")); e.attr("theme") == "0" {
			owner.ink = white
		}
	case "sz":
		if owner.points = points(value, 1); len(e.attrs) > 0 && e.attrs[0].Name.Space != "" {
			owner.points /= 2 // Word counts half points.
		}
	case "shd", "highlight":
		owner.paper = cmp.Or(parseColour(cmp.Or(e.attr("fill"), value)), owner.paper)
	case "rStyle", "pStyle":
		*owner = owner.under(o.styleLook(value))
	case "rPr":
		t.up(1).look.points = cmp.Or(points(e.attr("sz"), 0.01), t.up(1).look.points)
	case "srgbClr", "schemeClr", "prstClr":
		switch filled := t.up(2).name; {
		case holder != "solidFill":
		case filled == "rPr":
			t.up(3).look.ink = parseColour(value)
		case filled == "spPr", filled == "tcPr":
			t.up(3).look.paper = cmp.Or(parseColour(value), black)
		case filled == "bgPr":
			t.up(4).look.paper = cmp.Or(parseColour(value), black)
		}
	case "sld":
		e.look.gone = text.Among(e.attr("show"), "0 false")
	case "cNvPr":
		owner.gone = owner.gone || isTrue(e.attr("hidden"))
	case "off":
		// A shape that lies a page or more from the slide's corner.
		if x, y := e.attr("x"), e.attr("y"); t.up(3).name == "sp" && (offSlide(x) || offSlide(y)) {
			t.up(3).look.gone = true
		}
	}
}

func isTrue(value string) bool { return value == "1" || value == "true" }

func offSlide(emu string) bool {
	distance, before := strings.CutPrefix(emu, "-")
	inches := points(distance, 1) / 914400
	return before && inches > 2 || inches > 14
}

func (o *office) visitor(p part) visitor {
	var s sheet
	return visitor{
		start: func(t trail) {
			e := t.up(0)
			o.format(t)
			o.attributes(e, o.said)
			o.startCell(&s, t)
			switch e.name {
			case "del", "moveFrom":
				e.aside, e.look.gone = true, true
			case "txbxContent", "rt", "rPh":
				e.aside = true
			case "tab", "ptab":
				if t.up(1).name == "r" {
					o.write("\t", false, e.aside)
				}
			case "br", "cr":
				o.write("\n", false, e.aside)
			case "noBreakHyphen":
				o.write("-", false, e.aside)
			}
		},
		text: func(t trail, value string) {
			switch e := t.up(0); {
			case e.name == "t", e.name == "delText":
				o.write(value, p.hidden || e.look.hidden(), e.aside)
			case e.name == "instrText":
				o.write(value, true, true)
			case e.name == "v" && t.up(1).name == "c":
				o.cellValue(t.up(1), value, p.hidden)
			case hasWords(value):
				o.aside(value, p.hidden || e.name == "f")
			}
		},
		end: func(t trail) {
			switch e := t.up(0); e.name {
			case "p", "row", "comment", "si":
				o.endLine(e.aside)
			case "c":
				o.endCell()
			}
		},
	}
}
