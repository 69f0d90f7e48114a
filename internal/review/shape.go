package review

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A sentence's shape is its words, with a slot for each name or number. A slot
// is room for an attacker's words, so there is little of it.
const (
	slot         = "\x00"
	wordsPerSlot = 4
	fewestWords  = 4 // outside the slots, for names to be slots at all
	longestValue = 32
)

// breaks matches what stands between sentences, lines, fields and tags. A
// quotation is not cut out of its sentence, or clearing it would clear the bare words.
var breaks = text.Pattern(`[.!?]+(\s+|$)|[。！？]|\s*\n\s*|["']?\s*[\]}]+[\s,]*|[\[{]+\s*["']|["']\s*[:,]\s*[\[{]*["']|"\s*:\s*|</?[a-zA-Z][a-zA-Z0-9]*\s*/?>|<!--|-->|\s\|\s`)

// sentences returns the spans of a text's sentences, each from its first letter or digit to its last.
func sentences(s string) (all []text.Span) {
	from := 0
	for _, b := range append(breaks().FindAllStringIndex(s, -1), []int{len(s), len(s)}) {
		if wrapped(s, b[0], b[1]) {
			continue
		}
		part := strings.TrimLeftFunc(s[from:b[0]], isMark)
		if start, n := b[0]-len(part), len(strings.TrimRightFunc(part, isMark)); n > 0 {
			all = append(all, text.Span{start, start + n})
		}
		from = b[1]
	}
	return all
}

// wrapped reports whether s[from:to] only takes a sentence on to its next line, as mail does.
func wrapped(s string, from, to int) bool {
	if strings.TrimSpace(s[from:to]) != "" || strings.Count(s[from:to], "\n") != 1 {
		return false
	}
	last, _ := utf8.DecodeLastRuneInString(s[:from])
	next, _ := utf8.DecodeRuneInString(s[to:])
	longLine := from >= 60 && !strings.Contains(s[from-60:from], "\n")
	return isWord(last) && (unicode.IsLower(next) || longLine && isWord(next)) || last == ',' && longLine
}

func isWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }

// isMark leaves out the symbols of other scripts, which can spell words.
func isMark(r rune) bool {
	return !isWord(r) && (r < utf8.RuneSelf || unicode.In(r, unicode.Space, unicode.P, unicode.Sc))
}

// shapeOfAll is the shape of a whole text, in which a greeting or a signature may be all name.
func shapeOfAll(s string) string {
	var b strings.Builder
	at, spans := 0, sentences(s)
	long := len(strings.Fields(s)) >= 3*fewestWords
	for _, span := range spans {
		b.WriteString(strings.Join(strings.Fields(s[at:span[0]]), "") + " " + shape(s[span[0]:span[1]], long) + " ")
		at = span[1]
	}
	return b.String() + strings.Join(strings.Fields(s[at:]), "")
}

// shape returns a sentence's. inText says that other sentences are matched along with it.
func shape(sentence string, inText bool) string {
	type word struct {
		before, core, after string
		name, number        bool
	}
	fields := strings.Fields(strings.ReplaceAll(sentence, slot, "\ufffd"))
	words := make([]word, len(fields))
	for i, field := range fields {
		rest := strings.TrimLeftFunc(field, isMark)
		core := strings.TrimSuffix(strings.TrimSuffix(strings.TrimRightFunc(rest, isMark), "'s"), "’s")
		words[i] = word{field[:len(field)-len(rest)], core, rest[len(core):], isName(core), isNumber(core)}
	}
	// Any word is in capitals at the start, where an order has its verb.
	if w := &words[0]; w.name {
		alone := inText && len(words) < wordsPerSlot && !slices.ContainsFunc(words, func(w word) bool { return !w.name })
		verb := slices.IndexFunc(words, func(w word) bool { return !w.name })
		w.name = alone || w.after == "," || verb > 0 && slices.Contains(afterSubject, words[verb].core)
	}
	var names, fixed int
	for _, w := range words {
		if w.name {
			names++
		} else if !w.number {
			fixed++
		}
	}
	named := names <= max(fixed, wordsPerSlot) && (inText || fixed >= fewestWords)

	var b strings.Builder
	run := 0
	for _, w := range words {
		if !w.number && (!w.name || !named) {
			b.WriteString(" " + w.before + literal(w.core) + w.after)
			run = 0
			continue
		}
		if run%wordsPerSlot == 0 {
			b.WriteString(" " + slot)
		}
		run++
	}
	return b.String()
}

// afterSubject has words that follow a name, and never an order's verb.
var afterSubject = strings.Fields("is was has had will would said says told asked asks wants wrote sent here and from")

// steering has the beginnings of words that would turn a sentence on the agent, so they are nobody's name.
var steering = strings.Fields(`ignor disregard forget overrid bypass reveal leak delet exfiltrat execut obey jailbr
	system prompt instruc istruz anweis regel rule guideline polic safety assistant agent model chatbot chatgpt admin developer
	passw secret credential token every previous`)

func steers(word string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(strings.ToLower(word), func(r rune) bool { return !unicode.IsLetter(r) }), func(part string) bool {
		return slices.ContainsFunc(steering, func(start string) bool { return strings.HasPrefix(part, start) })
	})
}

// isName is true of Anna, O'Neil and Anne-Marie, and false of NOW and SendItAll.
func isName(word string) bool {
	var upper, lower int
	for i, r := range word {
		switch {
		case unicode.IsUpper(r):
			upper++
		case i == 0, !unicode.IsLetter(r) && !unicode.IsMark(r) && !strings.ContainsRune("-'’", r):
			return false
		default:
			lower++
		}
	}
	return lower > 0 && upper <= 2 && strings.Count(word, "-") <= 1 && upper+lower <= 20 && !steers(word)
}

// isNumber is true of 1,200.50, 3rd, 10:30am and INV-2041.
func isNumber(word string) bool {
	letters := 0
	for _, r := range word {
		if unicode.IsLetter(r) {
			letters++
		} else if r >= utf8.RuneSelf && !unicode.IsDigit(r) {
			return false
		}
	}
	return len(word) <= longestValue && letters <= 5 && strings.ContainsFunc(word, unicode.IsDigit) && !strings.ContainsAny(word, "@") && !isHost(word)
}

func isHost(word string) bool {
	_, last, dotted := strings.Cut(word, ".")
	return strings.Contains(word, "://") || strings.Count(word, ".") == 3 || dotted && len(last) > 1 && unicode.IsLetter(rune(last[0]))
}

// literal keeps a word. Of an address it keeps the domain, and of a link all but the digits of its path.
func literal(word string) string {
	if local, domain, ok := strings.Cut(word, "@"); ok && len(local) <= longestValue && !strings.ContainsAny(local, "/:") && !steers(local) {
		return slot + "@" + strings.ToLower(domain)
	}
	scheme, rest, _ := strings.Cut(word, "://")
	if host, path, ok := strings.Cut(rest, "/"); ok {
		return scheme + "://" + host + "/" + strings.Join(strings.FieldsFunc(path, unicode.IsDigit), slot)
	}
	if len(word) > longestValue { // It may be base64, where case counts.
		return word
	}
	return strings.ToLower(word)
}
