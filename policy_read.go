package tollhouse

import (
	"os"

	"github.com/goccy/go-yaml"
)

// LoadPolicy reads the policy file at path.
func LoadPolicy(path string) (*Policy, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParsePolicy(path, data)
}

// ParsePolicy reads a policy from YAML or JSON.
func ParsePolicy(_ string, data []byte) (*Policy, error) {
	p := new(Policy)
	if err := yaml.Unmarshal(data, p); err != nil {
		return nil, err
	}
	return p, p.validate()
}

func (p *Policy) validate() error {
	for _, c := range p.Settings.Classes {
		if err := c.Validate(); err != nil {
			return err
		}
	}
	return nil
}
