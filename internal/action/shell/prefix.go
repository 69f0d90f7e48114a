package shell

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// A Prefix is the first words of a command, such as git status.
type Prefix []string

// ParsePrefix reads a prefix as it would be typed.
func ParsePrefix(s string) (Prefix, error) {
	commands, err := Parse(s)
	commands = slices.DeleteFunc(commands, func(c *Command) bool { return c.Parent != nil })
	if err != nil || len(commands) != 1 || len(commands[0].Env)+len(commands[0].Words) == 0 || len(commands[0].Writes)+len(commands[0].Reads) > 0 {
		return nil, errors.New("it is not the first words of one command")
	}
	var p Prefix
	for _, word := range slices.Concat(commands[0].Env, commands[0].Words) {
		if !word.Known() || strings.Contains(word.Text, "*") {
			return nil, errors.New("it is compared word for word, so it can hold no variable, ~ or *")
		}
		p = append(p, word.Text)
	}
	return p, nil
}

// Begins reports whether a command surely begins with p. Its assignments count
// as words, since one can change what a program does.
func (p Prefix) Begins(c *Command) bool {
	words := slices.Concat(c.Env, c.Words)
	if len(words) >= len(p) && slices.EqualFunc(p, words[:len(p)], func(want string, w Word) bool { return want == w.Text }) {
		return true
	}
	// "sudo apt update" speaks for the command that sudo runs, too.
	return c.Parent != nil && len(p) > len(c.Parent.Env)+c.Offset && p.Begins(c.Parent)
}

// MayBegin reports whether a command could begin with p, once it is run. The
// program may be in any folder, and options may come between, as in git -C . push.
func (p Prefix) MayBegin(c *Command) bool {
	if len(c.Words) == 0 || !mayBe(c.Name(), strings.ToLower(path.Base(p[0]))) {
		return false
	}
	rest, afterOption := p[1:], false
	for _, word := range c.Args() {
		option := strings.HasPrefix(word.Text, "-")
		switch {
		case len(rest) == 0, !word.Known():
			return true
		case mayBe(word.Text, rest[0]):
			rest = rest[1:]
		case !option && !afterOption: // After an option, it may be that one's value.
			return false
		}
		afterOption = option && !strings.Contains(word.Text, "=")
	}
	return len(rest) == 0
}

// mayBe reports whether a word, which may be a pattern of file names, could become want.
func mayBe(word, want string) bool {
	matched, _ := path.Match(strings.ReplaceAll(word, "[!", "[^"), want)
	return matched || word == want || strings.Contains(word, Hole) || strings.Contains(word, "[[:")
}
