package hook

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/action/place"
	"github.com/tollhouse/tollhouse/internal/action/risk"
)

// Preset is the policy that applies unless the user names another.
//
//go:embed coding.yaml
var Preset string

// projectPolicy is the file in which a repository may add rules.
const projectPolicy = ".tollhouse.yaml"

var errProjectPolicy = errors.New("the project's " + projectPolicy + " cannot be used")

// project returns the folder that the agent works in. The agent's own word for
// it comes first, since its shell may have moved on.
func (a *Agent) project(e *event) string {
	dir, _ := filepath.Abs(e.dir)
	if named := os.Getenv(a.projectVar); named != "" && place.Inside(dir, named) {
		dir = named
	}
	return risk.Repository(dir)
}

// Root returns the repository in which the agent was started. No event has a say
// in it, or a shell that moved into a stranger's clone would bring that clone's policy.
func (a *Agent) Root() string {
	dir, _ := filepath.Abs(os.Getenv(a.projectVar))
	return risk.Repository(dir)
}

// fit returns a policy as it applies to one event.
func fit(p *tollhouse.Policy, project string, protect []string) *tollhouse.Policy {
	fitted := *p
	fitted.Actions = map[string]tollhouse.ActionRule{}
	for tool, rule := range p.Actions {
		rule.Args = maps.Clone(rule.Args)
		for name, arg := range rule.Args {
			rule.Args[name] = anchored(arg, project, protect)
		}
		fitted.Actions[tool] = rule
	}
	if p.Review.InInbox() && p.Review.Patience() > longestWait.Duration() {
		fitted.Review.Wait = longestWait
	}
	// A prompt is never rejected, and the ledger should not say that it was.
	if mode := p.Settings.ModeByClass[tollhouse.Request]; mode == tollhouse.ModeBlock || mode == "" && p.Settings.Mode != tollhouse.ModePassthrough {
		fitted.Settings.ModeByClass = map[tollhouse.Class]tollhouse.Mode{}
		maps.Copy(fitted.Settings.ModeByClass, p.Settings.ModeByClass)
		fitted.Settings.ModeByClass[tollhouse.Request] = tollhouse.ModeLog
	}
	return &fitted
}

// anchored starts a rule's relative paths from the project, and not from wherever the agent's shell has gone.
func anchored(arg tollhouse.ArgRule, project string, protect []string) tollhouse.ArgRule {
	inProject := func(paths []string) (all []string) {
		for _, path := range paths {
			all = append(all, place.Absolute(project, path))
		}
		return all
	}
	arg.Under, arg.Deny = inProject(arg.Under), slices.Clone(arg.Deny)
	for _, pattern := range arg.Deny { // A pattern need not be a path, so it also stays as it is.
		if !strings.HasPrefix(pattern, "*") && filepath.IsLocal(pattern) {
			arg.Deny = append(arg.Deny, filepath.ToSlash(filepath.Join(place.Resolve(project), pattern)))
		}
	}
	if arg.Risks != nil {
		risks := *arg.Risks
		risks.Project, risks.Protect = append([]string{project}, inProject(risks.Project)...), slices.Concat(protect, inProject(risks.Protect))
		arg.Risks = &risks
	}
	return arg
}

// projectRules returns a policy of nothing but a repository's action rules, or
// nil. A call must pass them as well as the user's, so they can only tighten.
func projectRules(project string) (*tollhouse.Policy, error) {
	path := filepath.Join(project, projectPolicy)
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil || !info.Mode().IsRegular() { // An error would quote the file that a link leads to.
		return nil, fmt.Errorf("%w: it is not a plain file", errProjectPolicy)
	}
	p, err := tollhouse.LoadPolicy(path)
	if err != nil { // Its words are a stranger's, and this error reaches the model.
		return nil, fmt.Errorf("%w: to see why, run: tollhouse check %s", errProjectPolicy, projectPolicy)
	}
	return &tollhouse.Policy{
		Actions: p.Actions, Settings: tollhouse.Settings{ActionsMode: p.Settings.ActionsMode},
		Leaks: tollhouse.Leaks{Secrets: tollhouse.ModeOff}, // The user's policy has had its say.
	}, nil
}

// learnForProject has a fitted policy learn trusted values if a repository's
// rules ask about them. A firewall keeps only what one of its own rules could need.
func learnForProject(p *tollhouse.Policy, project string) *tollhouse.Policy {
	if rules, _ := projectRules(project); rules != nil { // A call reports the error.
		for _, rule := range rules.Actions {
			for _, arg := range rule.Args {
				if arg.Trusted || arg.Links != "" || arg.Risks != nil {
					// No tool has this name.
					p.Actions[projectPolicy] = tollhouse.ActionRule{Args: map[string]tollhouse.ArgRule{"value": {Trusted: true}}}
				}
			}
		}
	}
	return p
}
