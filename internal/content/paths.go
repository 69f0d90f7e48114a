package content

import (
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/text"
)

// ofArguments returns the kind of the files that a call names, if they agree.
func ofArguments(args []byte) string {
	var files []string
	gjson.ParseBytes(args).ForEach(func(key, value gjson.Result) bool {
		name := text.NameWords(key.Str[:min(len(key.Str), maxLabel)])
		if len(name) == 0 {
			return true
		}
		switch strings.TrimSuffix(name[len(name)-1], "s") {
		case "path", "file", "filename", "filepath":
			for _, v := range value.Array() {
				files = append(files, v.Str)
			}
		case "command", "cmd":
			files = append(files, printed(value)...)
		}
		return true
	})
	var kind string
	for i, file := range files {
		k := OfPath(file)
		if i > 0 && k != kind {
			return ""
		}
		kind = k
	}
	return kind
}

// printed returns the files of a command that does nothing but print them,
// which is how some coding agents read.
func printed(command gjson.Result) (files []string) {
	line := command.Str
	if argv := command.Array(); len(argv) == 3 && strings.HasSuffix(argv[1].Str, "c") { // bash -lc LINE
		line = argv[2].Str
	}
	if len(line) > 4*maxLabel || strings.ContainsAny(line, "|&;<>`$(\n") {
		return nil
	}
	fields := strings.Fields(line)
	if len(fields) == 0 || !slices.Contains([]string{"cat", "head", "tail", "sed", "nl", "type", "Get-Content"}, fields[0]) {
		return nil
	}
	for _, field := range fields[1:] {
		// What is left out is a flag, a count or a range of lines.
		if field = strings.Trim(field, `"'`); !strings.HasPrefix(field, "-") && strings.Trim(field, "0123456789,+p") != "" {
			files = append(files, field)
		}
	}
	return files
}

var (
	rulesFiles = []string{
		"AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "SKILL.md",
		"copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules",
		".mcp.json", "mcp.json", "mcp-config.json", "mcp_config.json", "claude_desktop_config.json", "gemini-extension.json",
	}
	rulesEndings = []string{".mdc", ".instructions.md", ".prompt.md", ".agent.md", ".chatmode.md", "/.gemini/settings.json", "/.codex/config.toml", "/.claude.json"}
	rulesFolders = []string{
		"/.claude/agents/", "/.claude/commands/", "/.claude/rules/", "/.claude/skills/", "/.agents/skills/", "/.codex/skills/",
		"/.codex/prompts/", "/.gemini/skills/", "/.github/skills/", "/.github/agents/", "/.cursor/rules/", "/.windsurf/rules/", "/.clinerules/",
		"/.copilot/skills/", "/.copilot/agents/", "/.gemini/agents/", "/.cursor/skills/",
	}
)

// OfPath returns the kind that a file's path suggests, or "".
func OfPath(file string) string {
	// Whoever serves a page also chooses its name.
	if strings.Contains(file, "://") && !strings.HasPrefix(file, "file://") {
		return ""
	}
	file = path.Clean("/" + strings.ReplaceAll(file, `\`, "/"))
	extension := strings.ToLower(path.Ext(file))
	switch {
	case slices.Contains(rulesFiles, path.Base(file)),
		slices.ContainsFunc(rulesEndings, func(ending string) bool { return strings.HasSuffix(file, ending) }),
		extension == ".toml" && strings.Contains(file, "/.gemini/commands/"),
		extension == ".md" && strings.Contains(file, "/.claude/plugins/") && slices.Contains([]string{"agents", "commands"}, path.Base(path.Dir(file))),
		extension == ".md" && slices.ContainsFunc(rulesFolders, func(folder string) bool { return strings.Contains(file, folder) }):
		return Instructions
	case extension == ".eml", extension == ".mbox":
		return Message
	case extension == ".csv", extension == ".tsv":
		return Data
	}
	return ""
}
