package pdf

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A Page is what one page says.
type Page struct {
	Text string
	// Values are what form fields show, and Fields all else that they say.
	Values, Fields, Comments, AltText []string
	Attachments                       []Attachment
	// Drawn is set if anything is on the page, and Images if a picture is.
	Drawn, Images bool
	// Unmapped is set if most of the text is in fonts whose codes name no characters.
	Unmapped bool
}

// PDFium's numbers for kinds of object and of annotation.
const (
	textObject, imageObject, formObject = 1, 3, 5

	linkAnnotation, popupAnnotation, fileAnnotation, widgetAnnotation = 2, 16, 17, 20

	unshownFlags = 1 | 2 | 32 // an annotation that is invisible, hidden or only printed
)

const (
	maxForms = 32 // nested
	// PDFium leaves out text narrower than minWidth points; other readers do not.
	minWidth = 0.02
	// Text wider than wordWidth points is more than a ligature.
	wordWidth = 40
)

// page reads page n, counted from 0.
func (d *Document) page(n int) (p Page) {
	page := d.load(n, &p)
	d.altText(page, &p)
	text := d.call("FPDFText_LoadPage", page)
	if count := d.count("FPDFText_CountChars", text); count > 0 {
		// A character can take two units.
		var units uint64
		data := d.fetch(4*count+2, func(buf uint64) { units = d.count("FPDFText_GetText", text, 0, count, buf) })
		d.room += int(2 * count)
		p.Text = unwrap(clean(fromUTF16(d.mend(text, data[:min(2*int(units), len(data))]))))
		p.Unmapped = d.unmapped(text, count)
	}
	d.call("FPDFText_ClosePage", text)
	d.call("FPDF_ClosePage", page)
	return p
}

// load opens a page with all its text brought to where PDFium reads it.
func (d *Document) load(n int, p *Page) uint64 {
	page := d.call("FPDF_LoadPage", d.handle, uint64(n))
	if page != 0 && d.annotations(page, p) {
		// What an annotation draws can differ from what it says.
		d.call("FPDFPage_Flatten", page, 0)
		d.call("FPDF_ClosePage", page)
		page = d.call("FPDF_LoadPage", d.handle, uint64(n))
	}
	if page == 0 {
		d.fail(ErrDamaged)
	}
	for i := range d.count("FPDFPage_CountObjects", page) {
		d.object(d.call("FPDFPage_GetObject", page, i), p, 0)
	}
	return page
}

func (d *Document) object(object uint64, p *Page, depth int) {
	p.Drawn = true
	switch d.call("FPDFPageObj_GetType", object) {
	case imageObject:
		p.Images = true
	case formObject:
		for i := range d.count("FPDFFormObj_CountObjects", object) {
			if depth < maxForms {
				d.object(d.call("FPDFFormObj_GetObject", object, i), p, depth+1)
			}
		}
	case textObject:
		d.call("FPDFPageObj_GetBounds", object, d.scratch, d.scratch+4, d.scratch+8, d.scratch+12)
		box := d.floats(4)
		if width := box[2] - box[0]; width < minWidth {
			d.enlarge(object)
		} else if width > wordWidth {
			d.unmask(object, p)
		}
	}
}

// enlarge gives a size to text that has none, and leaves it invisible.
func (d *Document) enlarge(object uint64) {
	d.call("FPDFPageObj_GetMatrix", object, d.scratch)
	matrix := d.floats(4)
	d.call("FPDFTextObj_GetFontSize", object, d.scratch+32)
	size, _ := d.memory.ReadFloat32Le(uint32(d.scratch + 32))
	if math.Abs(float64(size))*math.Hypot(matrix[0], matrix[1]) > 1 {
		return // a space
	}
	for i, v := range []float32{1, 0, 0, 1} {
		d.memory.WriteFloat32Le(uint32(d.scratch)+4*uint32(i), v)
	}
	// In this order, since only a new matrix has the characters laid out again.
	d.call("FPDFTextObj_SetFontSize", object, uint64(math.Float32bits(1)))
	d.call("FPDFPageObj_SetMatrix", object, d.scratch)
}

// unmask takes away the text that stands in for an object's own, so that both are read.
func (d *Document) unmask(object uint64, p *Page) {
	for i := range d.count("FPDFPageObj_CountMarks", object) {
		mark := d.call("FPDFPageObj_GetMark", object, i)
		for _, key := range []string{"ActualText", "Alt"} {
			if s := d.blob("FPDFPageObjMark_GetParamBlobValue", mark, d.key(key)); len(s) > 0 {
				p.AltText = append(p.AltText, pdfString(s))
				d.call("FPDFPageObjMark_RemoveParam", object, mark, d.key(key))
			}
		}
	}
}

// pdfString decodes a string as a PDF stores it.
func pdfString(data []byte) string {
	if len(data) < 2 || data[0] != 0xfe || data[1] != 0xff {
		return clean(string(data))
	}
	for i := 2; i+1 < len(data); i += 2 {
		data[i], data[i+1] = data[i+1], data[i]
	}
	return clean(fromUTF16(data[2:]))
}

// annotations reads comments, links and form fields, and reports whether any may draw text.
func (d *Document) annotations(page uint64, p *Page) (draws bool) {
	for i := range d.count("FPDFPage_GetAnnotCount", page) {
		a := d.call("FPDFPage_GetAnnot", page, i)
		kind, list := d.call("FPDFAnnot_GetSubtype", a), &p.Comments
		var shown string
		add := func(s string) {
			if s != "" && s != shown && !slices.Contains((*list)[max(0, len(*list)-8):], s) {
				*list = append(*list, s)
			}
		}
		switch kind {
		case linkAnnotation:
			add(clean(string(d.bytes("FPDFAction_GetURIPath", d.handle, d.call("FPDFLink_GetAction", d.call("FPDFAnnot_GetLink", a))))))
		case fileAnnotation:
			p.Attachments = d.attach(p.Attachments, d.call("FPDFAnnot_GetFileAttachment", a))
		case widgetAnnotation:
			list = &p.Fields
			if value := d.text("FPDFAnnot_GetFormFieldValue", d.form, a); value != "" && d.call("FPDFAnnot_GetFlags", a)&unshownFlags == 0 {
				p.Values = append(p.Values, value)
				shown = value
			}
			for _, name := range []string{"FPDFAnnot_GetFormFieldName", "FPDFAnnot_GetFormFieldAlternateName", "FPDFAnnot_GetFormFieldValue"} {
				add(d.text(name, d.form, a))
			}
			for option := range d.count("FPDFAnnot_GetOptionCount", d.form, a) {
				add(d.text("FPDFAnnot_GetOptionLabel", d.form, a, option))
			}
		}
		for _, key := range []string{"Contents", "T", "Subj", "TU", "V", "DV"} {
			if kind != linkAnnotation || key == "Contents" {
				add(d.text("FPDFAnnot_GetStringValue", a, d.key(key)))
			}
		}
		if kind != linkAnnotation {
			add(strings.Join(markupText(d.text("FPDFAnnot_GetStringValue", a, d.key("RC"))), " "))
		}
		draws = draws || kind != linkAnnotation && kind != popupAnnotation
		d.call("FPDFPage_CloseAnnot", a)
	}
	return draws
}

// altText reads the descriptions in a page's tags.
func (d *Document) altText(page uint64, p *Page) {
	tree := d.call("FPDF_StructTree_GetForPage", page)
	if tree == 0 {
		return
	}
	var todo []uint64
	for i := range d.count("FPDF_StructTree_CountChildren", tree) {
		todo = append(todo, d.call("FPDF_StructTree_GetChildAtIndex", tree, i))
	}
	for seen := map[uint64]bool{0: true}; len(todo) > 0 && len(seen) < maxItems; {
		tag := todo[0]
		if todo = todo[1:]; seen[tag] {
			continue
		}
		seen[tag] = true
		for _, name := range []string{"FPDF_StructElement_GetAltText", "FPDF_StructElement_GetActualText", "FPDF_StructElement_GetTitle"} {
			if s := d.text(name, tag); s != "" {
				p.AltText = append(p.AltText, s)
			}
		}
		for i := range d.count("FPDF_StructElement_CountChildren", tag) {
			if child := d.call("FPDF_StructElement_GetChildAtIndex", tag, i); child != 0 {
				todo = append(todo, child)
			}
		}
	}
	d.call("FPDF_StructTree_Close", tree)
}

// mend takes out the line breaks that PDFium puts around a raised or lowered
// letter, which would split its word. data is a page's text in UTF-16.
func (d *Document) mend(text uint64, data []byte) []byte {
	box := func(offset int) (left, top, right, bottom float64) {
		d.call("FPDFText_GetLooseCharBox", text, d.call("FPDFText_GetCharIndexFromTextIndex", text, uint64(offset/2)), d.scratch)
		f := d.floats(4)
		return f[0], f[1], f[2], f[3]
	}
	for i := 2; i+6 <= len(data); i += 2 {
		if string(data[i:i+4]) != "\r\x00\n\x00" {
			continue
		}
		_, top, end, bottom := box(i - 2)
		start, nextTop, _, nextBottom := box(i + 4)
		height := max(top-bottom, nextTop-nextBottom)
		if gap := start - end; min(top, nextTop) > max(bottom, nextBottom) && gap > -height/4 && gap < height {
			// A zero is dropped with the other control codes.
			if clear(data[i : i+4]); gap > height/40 {
				data[i] = ' '
			}
		}
	}
	return data
}

// unmapped goes by a sample of a page's characters.
func (d *Document) unmapped(text, count uint64) bool {
	var bad, all uint64
	for i := uint64(0); i < count; i += count/32 + 1 {
		all++
		bad += d.count("FPDFText_HasUnicodeMapError", text, i)
	}
	return 2*bad > all
}

// clean drops the control codes that stand for a hyphen at a line's end or for
// a glyph with no name. They are the engine's, not hidden in the file.
func clean(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case r == '\n', r == '\t':
		case unicode.IsControl(r), r == 0xfffe, r == utf8.RuneError:
			return -1
		}
		return r
	}, strings.ReplaceAll(s, "\r\n", "\n"))
}

// unwrap joins the lines of a sentence, which only the page's width had parted.
func unwrap(s string) string {
	var out strings.Builder
	var last rune
	for line := range strings.Lines(s) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		switch first, _ := utf8.DecodeRuneInString(line); {
		case last == 0, text.Unspaced(last) && text.Unspaced(first):
		case unicode.IsLower(first) && !strings.ContainsRune(".!?", last):
			out.WriteByte(' ')
		default:
			out.WriteByte('\n')
		}
		out.WriteString(line)
		last, _ = utf8.DecodeLastRuneInString(line)
	}
	return out.String()
}
