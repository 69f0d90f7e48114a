package extract

import (
	"cmp"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

const shownProperties = "SUMMARY DESCRIPTION LOCATION ORGANIZER ATTENDEE URL FN NOTE"

var (
	foldPattern     = text.Pattern(`\r?\n[ \t]`)
	propertyPattern = text.Pattern(`^([\w.-]+)((?:;(?:"[^"]*"|[^":])*)?):(.*)`)
	settingPattern  = text.Pattern(`;([\w-]+)=(?:"([^"]*)"|([^;]*))`)
)

// calendar reads an invitation or a contact card.
func (r *reader) calendar(data []byte, charset string) error {
	unescape := strings.NewReplacer(`\n`, "\n", `\N`, "\n", `\,`, ",", `\;`, ";", `\\`, `\`)
	// A fold may fall inside a character, so it is undone first.
	for line := range strings.Lines(foldPattern().ReplaceAllString(r.decode(foldPattern().ReplaceAll(withLineFeeds(data), nil), charset), "")) {
		if r.check() != nil {
			break
		}
		m := propertyPattern().FindStringSubmatch(strings.TrimRight(line, "\r\n"))
		if m == nil {
			r.aside(line, true)
			continue
		}
		name, value, settings := strings.ToUpper(m[1]), unescape.Replace(m[3]), map[string]string{}
		r.enter(label(strings.ToLower(name)))
		for _, s := range settingPattern().FindAllStringSubmatch(m[2], -1) {
			if settings[strings.ToUpper(s[1])] = s[2] + s[3]; isProse(s[2] + s[3]) {
				r.aside(s[2]+s[3], !strings.EqualFold(s[1], "CN"))
			}
		}
		switch encoding := strings.ToUpper(settings["ENCODING"]); {
		case encoding == "BASE64", encoding == "B":
			r.nested(File{cmp.Or(settings["FILENAME"], settings["X-FILENAME"], "attachment"), settings["FMTTYPE"], text.Unbase64(value)})
		case strings.EqualFold(settings["FMTTYPE"], "text/html"):
			if err := r.html(value); err != nil {
				return err
			}
		case text.Among(name, shownProperties):
			r.write(value, false, false)
		case isProse(value) || len(value) > 60:
			r.aside(value, true)
		}
	}
	return nil
}
