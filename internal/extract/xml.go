package extract

import (
	"archive/zip"
	"bufio"
	"encoding/xml"
	"errors"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tollhouse/tollhouse/internal/text"
)

const (
	maxToken    = 8 << 20
	maxElements = 1000 // nested
)

// An element is an open XML element, with what it takes over from those around it.
type element struct {
	name  string // without its prefix
	attrs []xml.Attr
	look  look
	// aside is set inside what interrupts a paragraph, such as a comment.
	aside bool
}

func (e *element) attr(name string) string {
	for _, a := range e.attrs {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// A trail is the open elements, innermost last.
type trail []element

// up returns the element n levels above the innermost, or an empty one.
func (t trail) up(n int) *element {
	if n >= len(t) {
		return new(element)
	}
	return &t[len(t)-1-n]
}

// A visitor is told of each part of an XML file. Any of its fields may be nil.
type visitor struct {
	start, end func(trail)
	text       func(trail, string)
}

// A tokenLimit ends a token, such as a list of attributes, that would fill memory.
type tokenLimit struct {
	io.Reader
	used int
}

func (l *tokenLimit) Read(p []byte) (int, error) {
	if l.used > maxToken {
		return 0, pastLimit("%d MiB for one XML element", maxToken>>20)
	}
	n, err := l.Reader.Read(p)
	l.used += n
	return n, err
}

// walk streams one XML file of a zip.
func (r *reader) walk(entry *zip.File, v visitor) error {
	if entry == nil || r.check() != nil {
		return r.stopped
	}
	packed, err := entry.Open()
	if err != nil {
		return err
	}
	defer packed.Close()
	limit := &tokenLimit{Reader: transform.NewReader(packed, utf.BOMOverride(encoding.Nop.NewDecoder()))}
	d := xml.NewDecoder(bufio.NewReader(limit))
	d.Strict = false
	d.CharsetReader = func(name string, in io.Reader) (io.Reader, error) {
		switch enc := text.Charset(name); {
		case enc == nil:
			return nil, errFormat
		case strings.HasPrefix(strings.ToLower(name), "utf-16"): // Its byte order mark saw to that.
			return in, nil
		default:
			return enc.NewDecoder().Reader(in), nil
		}
	}
	var open trail
	for count := 1; count%1024 != 0 || r.check() == nil; count++ {
		token, err := d.RawToken()
		if errors.Is(err, io.EOF) && len(open) == 0 {
			break
		} else if err != nil {
			return err
		}
		limit.used = 0
		switch t := token.(type) {
		case xml.StartElement:
			if len(open) == maxElements {
				return pastLimit("%d levels of XML", maxElements)
			}
			open.up(0).attrs = keepFew(open.up(0).attrs)
			open = append(open, element{t.Name.Local, t.Attr, open.up(0).look, open.up(0).aside})
			if v.start != nil {
				v.start(open)
			}
		case xml.EndElement:
			// Excel leaves <br> open in the drawings of comments.
			for len(open) > 0 && open.up(0).name != t.Name.Local {
				open = open[:len(open)-1]
			}
			if len(open) == 0 {
				return errDamaged
			}
			if v.end != nil {
				v.end(open)
			}
			open = open[:len(open)-1]
		case xml.CharData:
			if v.text != nil && len(open) > 0 {
				v.text(open, string(t))
			}
		case xml.Comment:
			if v.text != nil {
				r.aside(string(t), true)
			}
		}
	}
	return r.stopped
}

// keepFew bounds what the open elements hold on to.
func keepFew(attrs []xml.Attr) []xml.Attr {
	if len(attrs) > 256 {
		return nil
	}
	return attrs
}

// wordyAttributes hold alt text, tips, names, links, formulas and the values of form fields.
const wordyAttributes = "descr title alt tooltip prompt promptTitle error errorTitle instr author string string-value" +
	" display name val v value current-value label Target href formula"

// listAttributes hold lists of names or numbers.
const listAttributes = "Ignorable style path d eqn enhanced-path viewBox points sqref formatCode text-areas glue-points"

// attributes adds what an element says in its attributes, each thing once.
func (r *reader) attributes(e *element, said map[string]bool) {
	if len(e.attrs) == 0 || text.Among(e.name, "lsdException style latentStyles font font-face rFont cellStyle") || e.name == "name" && len(e.attr("val")) < 32 {
		return
	}
	for _, a := range e.attrs {
		if len(a.Value) < 12 {
			continue
		}
		link := (a.Name.Local == "Target" || a.Name.Local == "href") && strings.Contains(a.Value, ":")
		sentence := strings.Count(a.Value, " ") >= 5 && !text.Among(a.Name.Local, listAttributes)
		if (link || sentence || isProse(a.Value) && text.Among(a.Name.Local, wordyAttributes)) && !said[a.Value] {
			said[a.Value] = true
			r.aside(a.Value, true)
		}
	}
}

// hasWords tells text from the numbers, dates and ids that fill an office file.
func hasWords(s string) bool {
	return isProse(s) && strings.ContainsFunc(s, unicode.IsLetter) || len(s) > 40
}
