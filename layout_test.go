package tollhouse_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse/internal/testkit/apilist"
)

// layers lists the folders from top to bottom. A package belongs to its nearest
// listed folder, and may import its own layer and those below.
var layers = [][]string{
	{"cmd", "training", "bench", "examples", "release"},
	{"internal/cli"},
	{"internal/api/engine", "internal/cli/demo", "examples/pricewatch", "internal/testkit/mcptest"},
	{"internal/api", "internal/dashboard", "internal/gateway", "internal/hook", "internal/mcpproxy", "internal/api/telemetry"},
	{"adapter"},
	{"internal/mcpproxy/mcpguard", "internal/turn", "internal/testkit/adaptertest"},
	{"judge", "detector", "classifier"},
	{"internal/scope", "internal/cases", "internal/api/inventory", "internal/cli/toollist"},
	{"."},
	{"ledger/sqlite", "ledger/postgres", "internal/state", "internal/review", "internal/notify", "internal/testkit/ledgertest"},
	{"ledger"},
	{"internal", "internal/state/lane", "internal/turn/notice", "internal/testkit/apilist"},
}

// confined lists dependencies, and the only folders that may import each.
var confined = map[string][]string{
	"github.com/ncruces/go-sqlite3": {"ledger/sqlite"},
	"github.com/jackc/pgx":          {"ledger/postgres", "internal/testkit/ledgertest"},
	"github.com/openai/":            {"judge"},
	"github.com/anthropics/":        {"judge"},
	"github.com/spf13/cobra":        {"internal/cli"},
	modulePath + "/ledger/sqlite":   {"internal/cli", "internal/testkit", "bench", "examples"},
	modulePath + "/ledger/postgres": {"internal/cli", "bench", "examples"},
	modulePath + "/judge/openai":    {"judge"},
	modulePath + "/judge/anthropic": {"judge"},
	modulePath + "/judge/gemini":    {"judge"},
	"github.com/prometheus/":        {"internal/api/telemetry"},
	"go.opentelemetry.io/otel":      {"internal/api/telemetry"},
}

const modulePath = "github.com/tollhouse/tollhouse"

func folderOf(pkg string) string {
	if pkg == modulePath {
		return "."
	}
	return strings.TrimPrefix(pkg, modulePath+"/")
}

func within(pkg string) func(folder string) bool {
	return func(folder string) bool { return strings.HasPrefix(folderOf(pkg)+"/", folder+"/") }
}

func layerOf(t *testing.T, pkg string) (layer int) {
	nearest := ""
	for i, folders := range layers {
		for _, folder := range folders {
			if within(pkg)(folder) && len(folder) > len(nearest) {
				nearest, layer = folder, i
			}
		}
	}
	if nearest == "" {
		t.Errorf("%s is in no layer: add it to layers", pkg)
	}
	return layer
}

func goList(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestImportsPointDown(t *testing.T) {
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		pkg, imports, _ := strings.Cut(line, " ")
		for imported := range strings.FieldsSeq(imports) {
			if strings.HasPrefix(imported, modulePath) && layerOf(t, imported) < layerOf(t, pkg) {
				t.Errorf("%s imports %s, which is above it: move what it needs down, or give it a higher place in layers", folderOf(pkg), folderOf(imported))
			}
			for dependency, folders := range confined {
				if strings.HasPrefix(imported, dependency) && !slices.ContainsFunc(folders, within(pkg)) {
					t.Errorf("%s imports %s, which only %s may", folderOf(pkg), imported, strings.Join(folders, " and "))
				}
			}
		}
	}
}

func TestLibraryLinksNoDriverOrSDK(t *testing.T) {
	linked := goList(t, "-deps", ".")
	for _, name := range []string{"sqlite", "pgx", "openai", "anthropic", "google.golang.org/genai", "modelcontextprotocol", "prometheus", "opentelemetry", "cobra"} {
		if strings.Contains(linked, name) {
			t.Errorf("importing tollhouse links %s", name)
		}
	}
}

func TestPublicAPI(t *testing.T) { apilist.Check(t, ".", "api/go.txt") }
