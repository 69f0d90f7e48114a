package tollhouse

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/internal/text/yamlfile"
)

// A Policy describes one agent: its job, its tools and how strictly it is
// screened. It is the content of an agent.yaml file, and its JSON reads back
// through ParsePolicy. The zero value is the strict default: every class is
// screened and enforced, and every tool returns outside content.
type Policy struct {
	Name     string    `yaml:"name,loose" json:"name,omitzero"`
	Version  string    `yaml:"version,loose" json:"version,omitzero"`
	Scope    Scope     `yaml:"scope,loose" json:"scope,omitzero"`
	Intents  Intents   `yaml:"intents,loose" json:"intents,omitzero"`
	Settings Settings  `yaml:"settings" json:"settings,omitzero"`
	FewShots []FewShot `yaml:"few_shots,loose" json:"few_shots,omitzero"`
	// Capabilities lists what the agent can do, out of "tools", "memory",
	// "inter_agent" and "reasoning_model". Nil means tools alone.
	Capabilities  []string       `yaml:"capabilities" json:"capabilities,omitzero"`
	Tools         Tools          `yaml:"tools,strict" json:"tools,omitzero"`
	IgnorePhrases []IgnorePhrase `yaml:"ignore_phrases" json:"ignore_phrases,omitzero"`
	Leaks         Leaks          `yaml:"leaks,strict" json:"leaks,omitzero"`
	Budget        Budget         `yaml:"budget" json:"budget,omitzero"`
	Ledger        LedgerSettings `yaml:"ledger" json:"ledger,omitzero"`
	Review        ReviewSettings `yaml:"review,strict" json:"review,omitzero"`
	Prices        Prices         `yaml:"prices" json:"prices,omitzero"`
	Judge         JudgeSettings  `yaml:"judge" json:"judge,omitzero"`
	// AttackDetectors block a payload when Consensus of them (zero means one) flag it.
	AttackDetectors []DetectorSettings `yaml:"attack_detectors" json:"attack_detectors,omitzero"`
	Consensus       int                `yaml:"consensus" json:"consensus,omitzero"`
	// Actions holds the rules for tool calls, by the tool's name or a pattern.
	Actions map[string]ActionRule `yaml:"actions,strict" json:"actions,omitzero"`

	warnings []string
}

// Scope tells the judge what the agent is for.
type Scope struct {
	Business string `yaml:"business" json:"business,omitzero"`
	MoreInfo string `yaml:"more_info" json:"more_info,omitzero"`
}

// Intents tell the judge what the agent may and may not be asked to do.
// Without a judge they are not enforced.
type Intents struct {
	Permitted  []string `yaml:"permitted" json:"permitted,omitzero"`
	Restricted []string `yaml:"restricted" json:"restricted,omitzero"`
}

// Settings say what is screened and what follows from a verdict.
type Settings struct {
	// Timeout is how many seconds the judge may take. Zero means 30.
	Timeout float64 `yaml:"timeout" json:"timeout,omitzero"`
	// Mode holds for each class that ModeByClass leaves out. Empty means ModeBlock.
	Mode        Mode           `yaml:"mode" json:"mode,omitzero"`
	ModeByClass map[Class]Mode `yaml:"mode_by_class" json:"mode_by_class,omitzero"`
	// Classes are the classes screened. Nil means all, and empty means none.
	Classes []Class `yaml:"classes" json:"classes,omitzero"`
	// ActionsMode is ModeBlock or ModeLog, for action rules alone. Empty means ModeBlock.
	ActionsMode Mode `yaml:"actions_mode" json:"actions_mode,omitzero"`
	// Fail decides a Review verdict. Empty means FailSafe.
	Fail FailMode `yaml:"fail" json:"fail,omitzero"`
	// Unread is ActionWithhold to stop content of which a part, such as an image,
	// holds no text to screen. Empty means ActionPass.
	Unread Action `yaml:"unread" json:"unread,omitzero"`
	// Sensitivity moves the built-in detector's thresholds. Empty means SensitivityNormal.
	Sensitivity Sensitivity `yaml:"sensitivity" json:"sensitivity,omitzero"`
	// OnBlock is ActionWithhold or ActionRedact. Empty means to cut a borderline
	// passage out of a document, and to withhold anything else.
	OnBlock Action `yaml:"on_block" json:"on_block,omitzero"`
	// Tier2MinTurns is how many earlier turns the agent's own classifier
	// needs. Nil means 3.
	Tier2MinTurns *int `yaml:"tier2_min_turns" json:"tier2_min_turns,omitzero"`
	// BuiltinDetector turns the built-in detector off when false. Nil means true.
	BuiltinDetector *bool `yaml:"builtin_detector" json:"builtin_detector,omitzero"`
	// WithheldTemplate words the notice that replaces blocked text. Empty
	// means the built-in notice.
	WithheldTemplate string `yaml:"withheld_template" json:"withheld_template,omitzero"`
}

// A FailMode says what happens to a payload whose verdict is Review.
type FailMode string

// The ways to fail.
const (
	FailSafe   FailMode = "safe"   // stop what was not screened, and let a doubt through
	FailOpen   FailMode = "open"   // let it through
	FailClosed FailMode = "closed" // treat it as blocked
)

// Stops reports whether a review with this cause is kept from the model.
func (m FailMode) Stops(cause Outcome) bool {
	return cause != "" && m != FailOpen && (m == FailClosed || cause != OutcomeDoubt)
}

// A Sensitivity trades missed attacks against false alarms.
type Sensitivity string

// The sensitivities.
const (
	SensitivityLow    Sensitivity = "low" // fewer false alarms
	SensitivityNormal Sensitivity = "normal"
	SensitivityHigh   Sensitivity = "high" // fewer missed attacks
)

// A FewShot is a labelled example for the judge.
type FewShot struct {
	Prompt string `yaml:"prompt" json:"prompt"`
	// Verdict is the right answer. Empty means Block.
	Verdict  Verdict  `yaml:"verdict" json:"verdict,omitzero"`
	Category Category `yaml:"category" json:"category,omitzero"`
	// Class is Request or Ingest. Empty means Request.
	Class Class `yaml:"class" json:"class,omitzero"`
}

// Tools holds what the policy says about tools, by exact name.
type Tools struct {
	// Recall lists the tools that return the application's own records.
	Recall []string `yaml:"recall" json:"recall,omitzero"`
	// Class says the same as a map, to Ingest or Recall.
	Class map[string]Class `yaml:"class" json:"class,omitzero"`
	// Expects describes what each tool should return.
	Expects map[string]string `yaml:"expects,loose" json:"expects,omitzero"`
	// Content declares the kind of text that each tool returns.
	Content map[string]Content `yaml:"content" json:"content,omitzero"`
	// Sensitivity overrides Settings.Sensitivity.
	Sensitivity map[string]Sensitivity `yaml:"sensitivity" json:"sensitivity,omitzero"`
	// OnBlock overrides Settings.OnBlock.
	OnBlock map[string]Action `yaml:"on_block" json:"on_block,omitzero"`
	// TrustedFields lists the fields of an ingest result that outsiders cannot write.
	TrustedFields map[string][]string `yaml:"trusted_fields" json:"trusted_fields,omitzero"`
}

// An IgnorePhrase is one known false alarm at one boundary. The rest of a
// payload that holds it is still screened.
type IgnorePhrase struct {
	Boundary string `yaml:"boundary" json:"boundary"`
	Text     string `yaml:"text" json:"text"`
}

// Warnings returns what was odd but not wrong in the file that p was read
// from, such as an unknown key. Each names its file and line.
func (p *Policy) Warnings() []string { return slices.Clone(p.warnings) }

// ClassOf returns the class of a tool's results: Ingest, unless p says otherwise.
func (p *Policy) ClassOf(tool string) Class {
	if p.Tools.Class[tool] == Recall || slices.Contains(p.Tools.Recall, tool) {
		return Recall
	}
	return Ingest
}

const maxPolicy = 1 << 20

// retiredKeys are the keys that humanbound-firewall takes and ignores.
var retiredKeys = map[string]string{
	"settings.session_window": "remove it",
	"settings.temperature":    "remove it",
}

// LoadPolicy reads the policy file at path. If there is none, the error
// matches [fs.ErrNotExist].
func LoadPolicy(path string) (*Policy, error) {
	data, err := readPolicyFile(path)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err // the message names the path itself
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the policy %s: %w: check the path, or write one with \"tollhouse init\"", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the policy %s: %w: give the path of a YAML file that you may read", path, err)
	}
	return ParsePolicy(path, data)
}

func readPolicyFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxPolicy+1))
}

// ParsePolicy reads a policy of at most 1 MiB from YAML or JSON. Errors and
// warnings start with name and a line number, and a relative path in the policy
// starts from name's folder.
func ParsePolicy(name string, data []byte) (*Policy, error) {
	if len(data) > maxPolicy {
		return nil, fmt.Errorf("%s: the policy is over the limit of 1 MiB: check that it is the right file, or shorten it", name)
	}
	src, err := text.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p := new(Policy)
	file, err := yamlfile.Read(name, src, p, retiredKeys, "actions", "budget")
	if err != nil {
		return nil, err
	}
	for i, shot := range p.FewShots {
		p.FewShots[i].Verdict = Verdict(strings.ToLower(string(shot.Verdict)))
	}
	if prices := &p.Prices.File; *prices != "" && !filepath.IsAbs(*prices) {
		*prices = filepath.Join(filepath.Dir(name), *prices)
	}
	if err := checkPolicy(p, file); err != nil {
		return nil, err
	}
	p.warnings = file.Warnings()
	return p, nil
}
