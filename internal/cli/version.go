package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set in release builds with
// -ldflags "-X github.com/tollhouse/tollhouse/internal/cli.version=v1.2.3".
var version string

func newVersionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return a.printVersion() },
	}
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func (a *app) printVersion() error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	if a.json {
		return writeJSON(a.stdout, map[string]string{"version": buildVersion(), "go": runtime.Version(), "platform": platform})
	}
	_, err := fmt.Fprintf(a.stdout, "tollhouse %s (%s, %s)\n", buildVersion(), runtime.Version(), platform)
	return err
}
