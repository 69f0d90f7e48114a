package eino

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"
)

// screenDefinitions returns each tool as the model may read it: as it is,
// without its prose, or not at all.
func (m *middleware) screenDefinitions(ctx context.Context, r *run, tools []*schema.ToolInfo) ([]*schema.ToolInfo, error) {
	readable := make([]*schema.ToolInfo, 0, len(tools))
	for _, t := range tools {
		blocked, err := m.standing.Blocked(ctx, r.conversation, "definition of "+t.Name, definition(t))
		if blocked {
			t = bare(t)
			blocked, err = m.standing.Blocked(ctx, r.conversation, "definition of "+t.Name, definition(t))
		}
		if err != nil {
			return nil, err
		}
		if !blocked {
			readable = append(readable, t)
		}
	}
	return readable, nil
}

// bare returns the same tool with no words but its names.
func bare(t *schema.ToolInfo) *schema.ToolInfo {
	out := &schema.ToolInfo{Name: t.Name, Desc: "[Tollhouse withheld this tool's description.]", Extra: t.Extra}
	params, _ := t.ToJSONSchema()
	encoded, _ := json.Marshal(params)
	var tree any
	if json.Unmarshal(encoded, &tree) != nil || tree == nil {
		return out
	}
	dropProse(tree, false)
	encoded, _ = json.Marshal(tree)
	if stripped := new(jsonschema.Schema); json.Unmarshal(encoded, stripped) == nil {
		out.ParamsOneOf = schema.NewParamsOneOfByJSONSchema(stripped)
	}
	return out
}

// dropProse edits a schema in place. Where names is set, the keys are the user's own.
func dropProse(node any, names bool) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropProse(item, false)
		}
	case map[string]any:
		for key, value := range node {
			if !names && slices.Contains([]string{"description", "title", "examples", "$comment"}, key) {
				delete(node, key)
			} else {
				dropProse(value, !names && slices.Contains([]string{"properties", "$defs", "definitions"}, key))
			}
		}
	}
}
