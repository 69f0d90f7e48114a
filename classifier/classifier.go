// Package classifier loads the models that tollhouse train writes:
//
//	c, err := classifier.Load("agent.classifier")
//	fw, err := tollhouse.New(policy, &tollhouse.Options{Classifier: c})
package classifier

import (
	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/scope"
)

// Load reads a model. A file that is corrupt, or from a newer version, is an error.
func Load(path string) (tollhouse.Classifier, error) {
	m, err := scope.Load(path)
	if err != nil {
		return nil, err
	}
	return m, nil
}
