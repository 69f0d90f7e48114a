package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/inventory"
	"github.com/tollhouse/tollhouse/internal/text"
)

const maxToolList = 16 << 20

// A toolDefinition is what a model is told of one tool.
type toolDefinition struct {
	name, description string
	schema            gjson.Result
	// annotations are an MCP server's hints.
	annotations gjson.Result
}

var pythonObject = regexp.MustCompile(`^[\pL_][\pL\pN_.]*:[\pL_][\pL\pN_.]*$`)

// loadTools reads the definitions in a JSON file, or those of a Python module:attribute.
func loadTools(ctx context.Context, source string) ([]toolDefinition, error) {
	var file io.Reader
	if f, err := os.Open(source); err == nil {
		defer f.Close()
		file = f
	} else if !pythonObject.MatchString(source) {
		return nil, fmt.Errorf("cannot read the tools: %w: give a JSON file, or module:attribute for a Python agent", err)
	} else if file, err = askPython(ctx, source); err != nil {
		return nil, err
	}
	var tools []toolDefinition
	src, err := text.Read(file, maxToolList)
	if err == nil {
		tools, err = parseTools(src)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: give a JSON list of tool definitions, as OpenAI, Anthropic or an MCP server takes them", source, err)
	}
	return tools, nil
}

func askPython(ctx context.Context, object string) (io.Reader, error) {
	python := os.Getenv("TOLLHOUSE_PYTHON")
	for _, name := range []string{"python", "python3"} {
		if path, err := exec.LookPath(name); python == "" && err == nil {
			python = path
		}
	}
	if python == "" {
		return nil, errors.New("there is no python on the PATH: activate the agent's environment, or name its interpreter in TOLLHOUSE_PYTHON")
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, python, "-m", "tollhouse.tool_schemas", object)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		return nil, fmt.Errorf("%s could not list the tools of %s: %.500q: run this where the agent and the tollhouse package can be imported",
			python, object, cmp.Or(strings.TrimSpace(lines[len(lines)-1]), err.Error()))
	}
	return bytes.NewReader(out), nil
}

func parseTools(src string) ([]toolDefinition, error) {
	if err := text.CheckJSON(src); err != nil {
		return nil, err
	}
	list := first(gjson.Parse(src), "tools", "result.tools", "functions", "@this")
	if !list.IsArray() || len(list.Array()) == 0 {
		return nil, errors.New("it lists no tools")
	}
	var tools []toolDefinition
	seen := map[string]bool{}
	for i, item := range list.Array() {
		item = first(item, "function", "custom", "@this")
		name := first(item, "name", "title").Str
		if kind := item.Get("type").Str; name == "" && kind != "" && kind != "object" && kind != "function" {
			continue // one that the provider runs itself, such as web_search
		} else if name == "" {
			return nil, fmt.Errorf("tool %d has no name", i+1)
		} else if seen[name] {
			return nil, fmt.Errorf("it lists the tool %.80q twice", name)
		}
		seen[name] = true
		// A tool would otherwise seem to have no arguments, and get no rule for them.
		for key := range item.ForEach {
			for _, known := range []string{"description", "parameters", "input_schema", "inputSchema"} {
				if key.Str != known && strings.EqualFold(key.Str, known) {
					return nil, fmt.Errorf("the tool %.80q has the key %q for %q", name, key.Str, known)
				}
			}
		}
		tools = append(tools, toolDefinition{
			name, item.Get("description").Str, first(item, "parameters", "input_schema", "inputSchema", "@this"), item.Get("annotations"),
		})
	}
	if len(tools) == 0 {
		return nil, errors.New("it lists no tool with a name")
	}
	return tools, nil
}

func first(r gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if found := r.Get(path); found.Exists() {
			return found
		}
	}
	return gjson.Result{}
}

// describeTools returns tools as the inventory takes them.
func describeTools(tools []toolDefinition) inventory.Agent {
	a := inventory.Agent{Parameters: map[string][]string{}}
	for _, tool := range tools {
		a.Tools = append(a.Tools, tollhouse.Boundary{Name: tool.name, Description: tool.description})
		a.Parameters[tool.name] = []string{}
		for name := range tool.schema.Get("properties").ForEach {
			a.Parameters[tool.name] = append(a.Parameters[tool.name], name.Str)
		}
	}
	return a
}
