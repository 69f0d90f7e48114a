package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/classifier"
)

const classifierUsage = "the agent's own classifier: a `FILE` that train wrote"

func addClassifierFlag(cmd *cobra.Command) { cmd.Flags().String("classifier", "", classifierUsage) }

// flagClassifier loads what --classifier names. It returns nil without that flag.
func flagClassifier(cmd *cobra.Command) (tollhouse.Classifier, error) {
	flag := cmd.Flags().Lookup("classifier")
	if flag == nil || !flag.Changed || flag.Value.Type() != "string" { // eval loads its own.
		return nil, nil
	}
	if flag.Value.String() == "" {
		return nil, errors.New("--classifier is empty: name a file, or leave the flag out")
	}
	return classifier.Load(flag.Value.String())
}
