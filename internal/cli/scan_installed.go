package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/action/risk"
	"github.com/tollhouse/tollhouse/internal/content"
	"github.com/tollhouse/tollhouse/internal/hook"
)

var (
	// Nothing in these is searched. Records are those that an agent keeps in its own folder.
	othersProjects = strings.Fields(".git node_modules .venv venv vendor")
	records        = strings.Fields("worktrees sessions session-state file-history")
	agentFolders   = strings.Fields(".claude .codex .gemini .copilot .github .agents .cursor .vscode .windsurf")
)

// holdsRules reports whether the files in a folder steer an agent whatever their names.
func holdsRules(folder string) bool {
	return content.OfPath(folder+"/a.md") != "" || content.OfPath(folder+"/a.toml") != ""
}

// searched reports whether to look at a folder's entry.
func searched(folder string, entry fs.DirEntry) bool {
	name, path := entry.Name(), filepath.Join(folder, entry.Name())
	switch {
	// A skill may have any name. It is often a link, as the folders above it are.
	case filepath.Base(folder) == "skills", holdsRules(path) && !holdsRules(filepath.Dir(folder)), slices.Contains(agentFolders, name):
		return name != ".git" && name != "node_modules"
	case entry.Type()&fs.ModeSymlink != 0: // Any other link to a folder could lead anywhere.
		return content.OfPath(path) != ""
	}
	return !slices.Contains(othersProjects, name) && (!slices.Contains(records, name) || !slices.Contains(agentFolders, filepath.Base(folder)))
}

// installedTargets finds what steers the user's coding agents, in the home
// folder and in this repository. It only reads.
func installedTargets() (targets []target) {
	seen := map[string]bool{}
	// usual is where the path would be if no variable had moved its agent's folder.
	var searchAs func(path, usual string)
	searchAs = func(path, usual string) {
		real, err := filepath.EvalSymlinks(path)
		real, _ = filepath.Abs(real)
		info, _ := os.Stat(path)
		key := real
		if holdsRules(usual) { // More is wanted of a folder that is reached this way.
			key += "/"
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			targets = append(targets, target{path: path, err: err})
		case info != nil && info.IsDir() && !seen[key]:
			seen[key] = true
			entries, err := os.ReadDir(path)
			if err != nil {
				targets = append(targets, target{path: path, err: err})
			}
			for _, entry := range entries {
				if searched(usual, entry) {
					searchAs(filepath.Join(path, entry.Name()), filepath.Join(usual, entry.Name()))
				}
			}
		case info != nil && info.Mode().IsRegular() && !seen[real] && content.OfPath(usual) == content.Instructions:
			seen[real], targets = true, append(targets, target{path: path, usual: usual})
		}
	}
	search := func(path string) { searchAs(path, path) }

	home, _ := os.UserHomeDir()
	settings, _ := os.UserConfigDir()
	for _, agent := range hook.Agents {
		searchAs(agent.Folder())
	}
	for name := range strings.FieldsSeq(".claude.json .agents .cursor/mcp.json .cursor/rules .cursor/skills .codeium/windsurf/mcp_config.json") {
		search(filepath.Join(home, name))
	}
	search(filepath.Join(settings, "Claude", "claude_desktop_config.json"))
	search(filepath.Join(settings, "Code", "User", "mcp.json"))

	dir, _ := os.Getwd()
	project, _ := filepath.Rel(dir, risk.Repository(dir))
	if _, err := os.Stat(filepath.Join(project, ".git")); err == nil && dir != home {
		search(project)
		return targets
	}
	// Outside a repository, the folder could hold a whole disk.
	entries, _ := os.ReadDir(".")
	for _, entry := range entries {
		if !entry.IsDir() || dir != home && slices.Contains(agentFolders, entry.Name()) {
			search(entry.Name())
		}
	}
	return targets
}

// onlyServers blanks all of Claude Code's state file but its MCP servers, and keeps their places.
func onlyServers(state string) string {
	kept := []byte(state)
	for i, c := range kept {
		if c != '\n' {
			kept[i] = ' '
		}
	}
	keep := func(in gjson.Result) {
		servers := in.Get("mcpServers")
		copy(kept[servers.Index:], servers.Raw)
	}
	if !gjson.Valid(state) {
		return state
	}
	keep(gjson.Parse(state))
	for _, project := range gjson.Get(state, "projects").ForEach {
		keep(project)
	}
	return string(kept)
}
