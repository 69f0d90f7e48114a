package extract

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/text"
)

// An rtfGroup is the state inside one pair of braces.
type rtfGroup struct {
	look  look
	aside bool
	// table is set where the text is a list of settings, and digits where it is a picture or an object.
	table, digits bool
	part          string
	font          int
	// fallback is how many characters follow \u for older programs.
	fallback int
}

type rtf struct {
	*reader
	rtfGroup
	outer []rtfGroup

	codePage int
	fonts    map[int]int // code pages
	colours  []colour
	mixing   [3]int

	bytes  []byte   // in the font's code page
	units  []uint16 // from \u
	toSkip int
}

func (r *reader) rtf(data []byte) error {
	p := &rtf{reader: r, rtfGroup: rtfGroup{fallback: 1, part: "body"}, codePage: 1252, fonts: map[int]int{}}
	// Word escapes all but ASCII. A script may write UTF-8, which other readers then show.
	inUTF8 := utf8.Valid(data)
	for count := 1; len(data) > 0 && (count%4096 != 0 || r.check() == nil); count++ {
		if letter, n := utf8.DecodeRune(data); inUTF8 && n > 1 {
			p.units, p.toSkip, data = utf16.AppendRune(p.units, letter), 0, data[n:]
			continue
		}
		c := data[0]
		switch data = data[1:]; c {
		case '{':
			if p.flush(); len(p.outer) == maxElements {
				return pastLimit("%d levels of groups", maxElements)
			}
			p.outer = append(p.outer, p.rtfGroup)
		case '}':
			p.closeGroup()
		case '\\':
			data = p.control(data)
		case '\r', '\n', 0:
		default:
			p.character(c)
		}
	}
	p.flush()
	if len(p.outer) > 0 {
		return errDamaged
	}
	return nil
}

func (p *rtf) closeGroup() {
	p.flush()
	if len(p.outer) == 0 {
		return
	}
	inner := p.rtfGroup
	p.rtfGroup, p.outer, p.toSkip = p.outer[len(p.outer)-1], p.outer[:len(p.outer)-1], 0
	if inner.aside && (!p.aside || inner.table || p.part == "metadata") {
		p.endLine(true)
	}
}

func (p *rtf) character(c byte) {
	if p.toSkip > 0 {
		p.toSkip--
		return
	}
	if len(p.units) > 0 || len(p.bytes) > 1<<20 {
		p.flush()
	}
	p.bytes = append(p.bytes, c)
}

// flush writes the characters gathered since the look last changed.
func (p *rtf) flush() {
	s := string(utf16.Decode(p.units))
	if len(p.bytes) > 0 {
		enc := cmp.Or(text.Charset(codePageName(cmp.Or(p.fonts[p.font], p.codePage))), text.Charset("windows-1252"))
		decoded, _ := enc.NewDecoder().Bytes(p.bytes)
		s = string(decoded) + s
	}
	p.bytes, p.units = p.bytes[:0], p.units[:0]
	if p.digits && strings.Trim(s, "0123456789abcdefABCDEF ") == "" || p.table && len(s) < 32 {
		return
	}
	p.at.part = p.part
	p.write(s, p.look.hidden(), p.aside)
}

// control acts on the control word or symbol that starts data, and returns what follows it.
func (p *rtf) control(data []byte) []byte {
	rest := bytes.TrimLeft(data, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
	word := string(data[:len(data)-len(rest)])
	if word == "" {
		return p.symbol(data)
	}
	data = bytes.TrimLeft(bytes.TrimPrefix(rest, []byte("-")), "0123456789")
	n, err := strconv.Atoi(string(rest[:len(rest)-len(data)]))
	if err != nil {
		n = 1
	}
	data = bytes.TrimPrefix(data, []byte(" "))
	switch word {
	case "u":
		p.units, p.toSkip = append(p.units, uint16(n)), p.fallback
	case "uc":
		p.fallback = n
	case "bin":
		return data[min(max(n, 0), len(data)):]
	default:
		p.flush()
		p.word(word, n)
	}
	return data
}

func (p *rtf) symbol(data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	switch c := data[0]; c {
	case '\'':
		if b, err := hex.DecodeString(string(data[1:min(len(data), 3)])); err == nil && len(b) == 1 {
			p.character(b[0])
			return data[3:]
		}
	case '*':
		p.flush()
		p.aside, p.look.gone = true, true
	case '\r', '\n':
		p.flush()
		p.endLine(p.aside)
	case '~':
		p.character(' ')
	case '_':
		p.character('-')
	case '\\', '{', '}':
		p.character(c)
	}
	return data[1:]
}

func (p *rtf) word(word string, n int) {
	switch word {
	case "par", "line", "row", "sect", "page":
		p.endLine(p.aside)
	case "tab", "cell", "emspace", "enspace":
		p.write("\t", false, p.aside)
	case "lquote", "rquote":
		p.write("'", p.look.hidden(), p.aside)
	case "ldblquote", "rdblquote":
		p.write(`"`, p.look.hidden(), p.aside)
	case "emdash", "endash":
		p.write("-", p.look.hidden(), p.aside)

	case "ansicpg":
		p.codePage = n
	case "f":
		p.font = n
	case "fcharset":
		if len(p.fonts) < maxStyles {
			p.fonts[p.font] = fontCodePage(n)
		}
	case "red":
		p.mixing[0] = n
	case "green":
		p.mixing[1] = n
	case "blue":
		if len(p.colours) < maxStyles {
			p.colours = append(p.colours, rgb(p.mixing[0], p.mixing[1], n))
		}

	case "plain":
		p.look = look{gone: p.aside && p.look.gone}
	case "v":
		p.look.gone = n != 0
	case "fs":
		p.look.points = max(float64(n)/2, 0.01)
	case "cf":
		// The table's first entry is the automatic colour, and has no numbers.
		p.look.ink = *nth(p.colours, strconv.Itoa(n-1))
	case "cb", "highlight", "chcbpat", "cbpat":
		p.look.paper = *nth(p.colours, strconv.Itoa(n-1))

	case "fonttbl", "colortbl", "stylesheet", "listtable", "latentstyles", "sn", "atndate", "atnref":
		p.aside, p.look.gone, p.table = true, true, true
	case "pict", "objdata":
		p.skip(map[string]string{"pict": "an image", "objdata": "an embedded object"}[word])
		fallthrough
	case "themedata", "colorschememapping", "datastore", "datafield":
		p.aside, p.look.gone, p.digits = true, true, true
	case "sv":
		p.endLine(true)
	case "info", "userprops":
		p.aside, p.look.gone, p.part = true, true, "metadata"
	case "annotation":
		p.aside, p.look.gone, p.part = true, true, "comments"
	case "deleted":
		p.aside, p.look.gone = n != 0, n != 0
	case "footnote", "header", "footer":
		p.aside, p.look.gone, p.part = true, false, word
	case "shptxt":
		p.aside, p.look.gone = true, false
	}
}

// fontCodePage returns the code page of a font's \fcharset, or 0 for the document's.
func fontCodePage(charset int) int {
	return map[int]int{128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}[charset]
}

func codePageName(page int) string {
	switch page {
	case 932, 936, 949:
		return "cp" + strconv.Itoa(page)
	case 950:
		return "big5"
	case 65001:
		return "utf-8"
	}
	return "windows-" + strconv.Itoa(page)
}
