package cli

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api/inventory"
	"github.com/tollhouse/tollhouse/internal/cli/toollist"
	"github.com/tollhouse/tollhouse/internal/hook"
)

//go:embed init_policy.yaml
var starterPolicy string

func newInitCommand(a *app) *cobra.Command {
	var force bool
	var source, preset string
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a starter policy",
		Long: `Write a commented starter policy to FILE, which defaults to --policy and then to
agent.yaml. With --tools, it drafts action rules for the tools that look as if
they send, pay or delete. For module:attribute, it imports the module with the
python of the active environment, or the one that TOLLHOUSE_PYTHON names.`,
		Example: `  tollhouse init --tools tools.json
  tollhouse init --tools shop.agent:agent`,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := a.policyArg(args)
			if err != nil {
				return err
			}
			policy, report := starterPolicy, ""
			if preset == "coding" {
				policy = hook.Preset
			} else if cmd.Flags().Changed("preset") {
				return fmt.Errorf("unknown preset %.40q: use --preset coding", preset)
			}
			if cmd.Flags().Changed("tools") {
				tools, err := loadTools(cmd.Context(), source)
				if err != nil {
					return err
				}
				policy += toollist.Draft(tools)
				if report, err = draftReport(cmd.Context(), path, policy, tools); err != nil {
					return fmt.Errorf("the rules drafted from %s would not load: %w", source, err)
				}
			}
			if err := writeStarter(path, policy, force); err != nil {
				return err
			}
			if a.json {
				return writeJSON(a.stdout, map[string]string{"file": path})
			}
			_, err = fmt.Fprintf(a.stdout, "%sWrote %s. Edit it, then run: tollhouse check %[2]s\n", report, path)
			return err
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "overwrite FILE if it exists")
	cmd.Flags().StringVar(&source, "tools", "", "draft action rules from `SOURCE`: a JSON list of tool definitions, or a Python module:attribute")
	cmd.Flags().StringVar(&preset, "preset", "", "write the policy for `NAME` instead: coding, which hooks use")
	cmd.MarkFlagsMutuallyExclusive("tools", "preset")
	return cmd
}

// draftReport returns the inventory of a drafted policy.
func draftReport(ctx context.Context, path, draft string, tools []toollist.Tool) (string, error) {
	policy, err := tollhouse.ParsePolicy(path, []byte(draft))
	if err != nil {
		return "", err
	}
	fw, err := trialFirewall(ctx, policy, tollhouse.Options{})
	if err != nil {
		return "", err
	}
	return inventory.Of(fw, toollist.Describe(tools)).Report + "\n\n", nil
}

// policyArg returns the policy file of a command that takes one as its argument.
func (a *app) policyArg(args []string) (string, error) {
	switch {
	case len(args) == 0:
		return cmp.Or(a.policy, "agent.yaml"), nil
	case len(args) > 1 || a.policy != "" && a.policy != args[0]:
		return "", errors.New("more than one policy file was given: name one, as the argument or with --policy")
	case args[0] == "":
		return "", errors.New("the policy's file name is empty: give a path, such as agent.yaml")
	}
	return args[0], nil
}

func writeStarter(path, policy string, force bool) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: name a file, such as agent.yaml, inside it", path)
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if force {
		flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o755) // If this fails, so does the next step.
	f, err := os.OpenFile(path, flags, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists: name another file, or overwrite it with --force", path)
	} else if err != nil {
		return fmt.Errorf("cannot write the policy: %w: choose a folder that you may write to", err)
	}
	_, err = f.WriteString(policy)
	return errors.Join(err, f.Close())
}
