package turn

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// A model's text is known again by its longest lines.
const (
	minLine  = 20
	maxLines = 16
	// maxSearched is how many of a message's lines are looked up in the ledger.
	maxSearched = 64
)

// preambles open the messages in which agents hand a model's summary, or a
// whole history to be summed up, to a model in the user's role.
var preambles = []string{
	"Another language model started to solve this problem",         // Codex
	"This session is being continued from a previous conversation", // Claude Code and Eino
	"此会话延续自此前一段因上下文耗尽而终止的对话",                                       // Eino
	"Here is a summary of the conversation to date:",               // LangChain
	"<role>\nContext Extraction Assistant\n</role>",
}

// IsSummary reports whether a text is one of the summaries that agents are known to write.
func IsSummary(text string) bool {
	return slices.ContainsFunc(preambles, func(p string) bool { return strings.Contains(text, p) })
}

// The boundaries of outside text in a user's message. A rules file carries instructions.
const (
	Attachment = "attachment"
	rulesFile  = "rules file"
)

// Author returns who wrote a text that came in the user's role, as far as its
// opening shows, and the boundary if that is an outsider. Claude Code and Codex
// send files, the output of commands and other agents' reports in that role.
// System means the client's own notes, which are for [Conversation.Notes].
func Author(text string) (_ Role, boundary string) {
	text, reminder := strings.CutPrefix(text, "<system-reminder>")
	opens := func(openings ...string) bool {
		return slices.ContainsFunc(openings, func(o string) bool { return strings.HasPrefix(strings.TrimSpace(text), o) })
	}
	switch {
	case reminder && opens("Result of calling"), opens("<bash-std", "<local-command-std", "<ide_selection>", "<user_shell_command>"):
		return Outside, Attachment
	case reminder && strings.Contains(text, "Codebase and user instructions"),
		opens("# AGENTS.md instructions", "<skill>", "Base directory for this skill:"):
		return Outside, rulesFile
	case IsSummary(text), opens("<task-notification>", "<teammate-message", "<channel ", "<subagent_notification>"):
		return Agent, ""
	case reminder, opens("<skills_instructions>"):
		return System, ""
	}
	return User, ""
}

// lines returns those that are long enough to tell their author by, longest first.
func lines(text string) (found []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); len(line) >= minLine {
			found = append(found, line)
		}
	}
	slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return found
}

func lineKey(line string) Digest { return DigestOf("line", line) }

// noteLines remembers who wrote a text's lines first. A mark that is Vouched is the user's.
func (c *Conversation) noteLines(s *state, text string, byUser bool) {
	found := lines(text)
	for _, line := range found[:min(len(found), maxLines)] {
		key := lineKey(line)
		if _, known := s.get(key); known {
			continue
		}
		if byUser || len(line) < Short {
			s.put(key, mark{Vouched: byUser})
			continue
		}
		c.remember(s, slot{key: key}, mark{})
		if c.Caller != "" {
			c.memory.lines.Add(DigestOf(c.Caller, line), struct{}{})
		}
	}
}

// byModel reports whether a message in the user's role holds a model's words, or an outsider's.
func (c *Conversation) byModel(ctx context.Context, s *state, text string) bool {
	if author, _ := Author(text); author != User {
		return true
	}
	found := lines(text)
	for _, line := range found {
		if _, quoted, labelled := strings.Cut(line, ": "); labelled && len(quoted) >= minLine {
			found = append(found, quoted)
		}
	}
	var stored []slot
	for _, line := range found {
		if len(line) >= Short && len(stored) < maxSearched {
			stored = append(stored, slot{key: lineKey(line)})
		}
	}
	c.recall(ctx, s, stored)
	return slices.ContainsFunc(found, func(line string) bool {
		if m, known := s.get(lineKey(line)); known {
			return !m.Vouched
		}
		return c.Caller != "" && c.memory.lines.Contains(DigestOf(c.Caller, line))
	})
}
