package hook

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
)

var claudeCode = &Agent{
	Name: "claude-code", Title: "Claude Code",
	ToDo: []string{"Start a new session, or review the change under /hooks in one that is running."},
	Gaps: []string{
		"The output of a command that fails cannot be replaced or masked. If it is flagged, the model is warned and you are asked about each call until your next prompt.",
		"In the auto and bypassPermissions modes, a call that needs your approval is denied.",
		"Files that you mention with @, and tool descriptions, reach the model unscreened.",
		"A repository whose settings you trust can switch all hooks off.",
	},
	events: map[string]moment{
		"SessionStart": started, "UserPromptSubmit": prompted, "PreToolUse": calling, "PostToolUse": returned,
		"PostToolUseFailure": failed, "SubagentStop": counted, "Stop": stopped, "SessionEnd": stopped,
	},
	tools: map[string]alias{
		"MultiEdit": {"Edit", ""}, "NotebookEdit": {"Edit", "notebook_path"}, "Grep": {"Grep", "path"}, "Monitor": {"Bash", ""},
	},
	rules: []string{"CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"},
	parse: func(e *event, in gjson.Result) {
		e.machine = !slices.Contains([]string{"", "user", "sdk"}, in.Get("source").Str)
		// In other modes, a call that Claude Code would itself ask about loses our ask, and may run.
		e.canAsk = slices.Contains([]string{"", "default", "plan", "acceptEdits"}, in.Get("permission_mode").Str)
		if e.moment == failed {
			e.result = in.Get("error")
		} else {
			e.own = slices.Contains([]string{"Write", "Edit", "MultiEdit", "NotebookEdit", "TodoWrite"}, e.tool)
		}
	},
	refuse: func(ask bool, reason, notice string) object {
		if ask {
			return permission("ask", reason)
		}
		return permission("deny", notice)
	},
	// A replacement of another shape is ignored, and the model reads the original.
	replace: func(e *event, r *result) object {
		output := r.value
		if strings.HasPrefix(e.tool, "mcp__") && (r.withheld || r.flat) {
			output = []object{{"type": "text", "text": r.text()}}
		} else if r.flat && e.tool == "Read" {
			output = object{"type": "text", "file": object{"filePath": e.args.Get("file_path").Str, "content": r.text(), "numLines": 1, "startLine": 1, "totalLines": 1}}
		}
		return specific(e.name, object{"updatedToolOutput": output})
	},
	warn: addContext,
	usage: func(e *event, line gjson.Result) (tollhouse.Charge, bool) {
		m := line.Get("message")
		// A forked session begins with a copy of calls that another has paid for.
		ours := cmp.Or(line.Get("sessionId").Str, e.session) == e.session && !line.Get("forkedFrom").Exists()
		return tollhouse.Charge{ID: m.Get("id").Str, Provider: "anthropic", Model: m.Get("model").Str, Usage: json.RawMessage(m.Get("usage").Raw)},
			ours && line.Get("type").Str == "assistant" && m.Get("usage").IsObject() && m.Get("model").Str != "<synthetic>"
	},
	settings: settings{
		projectVar: "CLAUDE_PROJECT_DIR",
		folder:     ".claude", folderVar: "CLAUDE_CONFIG_DIR", file: "settings.json", projectFile: ".claude/settings.json", off: [2]string{"disableAllHooks", "true"},
		entry: func(command string, m moment) object {
			handler := object{"type": "command", "command": command, "timeout": agentPatience.Seconds()}
			if m == calling {
				handler["onFailure"] = "block"
			}
			return object{"hooks": []object{handler}}
		},
	},
}

func specific(event string, output object) object {
	output["hookEventName"] = event
	return object{"hookSpecificOutput": output}
}

func permission(decision, reason string) object {
	return specific("PreToolUse", object{"permissionDecision": decision, "permissionDecisionReason": reason})
}

func addContext(e *event, text string) object {
	return specific(e.name, object{"additionalContext": text})
}
