package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/turn"
)

// watchInterval is how often policy files are read. Reading, unlike a system's
// notices, also sees a link that is swapped, as Kubernetes does with a ConfigMap.
const watchInterval = 500 * time.Millisecond

// policyFiles lists the files that --policy names: each itself, or the YAML files in a folder.
func policyFiles(paths []string) (files []string, err error) {
	for _, path := range paths {
		if path == "" {
			return nil, errEmptyPolicy
		}
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, filepath.Clean(path)) // Reading it will say what is wrong.
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the policies' folder: %w", err)
		}
		before := len(files)
		for _, e := range entries {
			if ext := strings.ToLower(filepath.Ext(e.Name())); (ext == ".yaml" || ext == ".yml") && !strings.HasPrefix(e.Name(), ".") && !e.IsDir() {
				files = append(files, filepath.Join(path, e.Name()))
			}
		}
		if len(files) == before {
			return nil, fmt.Errorf("the folder %s holds no policy: put a .yaml file in it for each agent", path)
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(files, func(file string) bool { again := seen[file]; seen[file] = true; return again }), nil
}

// A loaded policy came from a file, or with no file is the default.
type loaded struct {
	file   string
	policy *tollhouse.Policy
	fw     *tollhouse.Firewall
}

// checkName refuses a policy that requests could not tell from those before it.
func (l loaded) checkName(before []loaded, several bool) error {
	if several && l.policy.Name == "" {
		return fmt.Errorf("%s has no name, which each of several policies needs: add one, as in \"name: support\"", l.file)
	}
	for _, other := range before {
		if other.policy.Name == l.policy.Name {
			return fmt.Errorf("%s and %s both have the name %q: give each agent its own", other.file, l.file, l.policy.Name)
		}
	}
	return nil
}

func (a *app) loadPolicies(paths []string) (all []loaded, err error) {
	files, err := policyFiles(paths)
	if err != nil {
		return nil, err
	} else if len(files) == 0 {
		return []loaded{{policy: &tollhouse.Policy{}}}, nil
	}
	for _, file := range files {
		l := loaded{file: file}
		if l.policy, err = a.readPolicy(file); err != nil {
			return nil, err
		}
		if err := l.checkName(all, len(files) > 1); err != nil {
			return nil, err
		}
		all = append(all, l)
	}
	return all, nil
}

// A roster keeps a server's firewalls in step with its policy files.
type roster struct {
	*app
	paths  []string
	agents *api.Agents
	// build makes a policy's firewall, to take over from previous if that is not nil.
	build func(policy *tollhouse.Policy, previous *tollhouse.Firewall) (*tollhouse.Firewall, error)

	inForce  []loaded
	read     map[string][sha256.Size]byte // the files as they were last tried
	retiring sync.WaitGroup
}

func (r *roster) start(policies []loaded) (err error) {
	for i, l := range policies {
		if policies[i].fw, err = r.build(l.policy, nil); err != nil && len(policies) > 1 {
			return fmt.Errorf("%s: %w", l.file, err)
		} else if err != nil {
			return err
		}
	}
	r.enforce(context.Background(), policies)
	return nil
}

func (r *roster) enforce(ctx context.Context, policies []loaded) {
	var firewalls []*tollhouse.Firewall
	for _, l := range policies {
		firewalls = append(firewalls, l.fw)
	}
	r.inForce = policies
	for _, idle := range r.agents.Set(firewalls) {
		r.retiring.Go(func() {
			fw := idle()
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			_ = fw.Retire(ctx) // What is unwritten stays in the ledger's queue.
		})
	}
}

// watch reloads on SIGHUP, and when the files have changed and then stayed as they are.
func (r *roster) watch(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	hangup, ticker := make(chan os.Signal, 1), time.NewTicker(watchInterval)
	signal.Notify(hangup, syscall.SIGHUP)
	var watching sync.WaitGroup
	watching.Go(func() {
		for last := r.read; ; {
			select {
			case <-ctx.Done():
				return
			case <-hangup:
				r.reload(ctx, true)
			case <-ticker.C:
				now := r.digests()
				if maps.Equal(now, last) && !maps.Equal(now, r.read) {
					r.reload(ctx, false)
				}
				last = now
			}
		}
	})
	return func() { cancel(); ticker.Stop(); watching.Wait(); r.retiring.Wait(); signal.Stop(hangup) }
}

func (r *roster) digests() map[string][sha256.Size]byte {
	files, _ := policyFiles(r.paths) // A reload will say what is wrong.
	all := map[string][sha256.Size]byte{}
	for _, file := range files {
		// A pipe can be read only once.
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Size() <= 16<<20 {
			data, _ := os.ReadFile(file)
			all[file] = sha256.Sum256(data)
		}
	}
	return all
}

// reload puts in force each policy that has changed, or with all each one. One that is bad leaves its file's last.
func (r *roster) reload(ctx context.Context, all bool) {
	before, problems := r.read, []api.Problem{}
	r.read = r.digests()
	files, err := policyFiles(r.paths)
	if err != nil {
		problems = append(problems, api.Problem{Reason: err.Error()})
	}
	var next []loaded
	for i, file := range files {
		old := loaded{file: file}
		if at := slices.IndexFunc(r.inForce, func(l loaded) bool { return l.file == file }); at >= 0 {
			old = r.inForce[at]
		}
		l := old
		if all || old.fw == nil || r.read[file] != before[file] || len(r.agents.Problems(api.Caller{})) > 0 {
			// No file may take the name of one that is yet to be read.
			later := slices.DeleteFunc(slices.Clone(r.inForce), func(l loaded) bool { return !slices.Contains(files[i+1:], l.file) })
			if l, err = r.load(old, slices.Concat(next, later), len(files) > 1); err != nil {
				problems, l = append(problems, api.Problem{Agent: cmp.Or(old.policy, &tollhouse.Policy{}).Name, Reason: err.Error()}), old
			}
		}
		if l.fw != nil {
			next = append(next, l)
		}
	}
	if len(next) > 1 && slices.ContainsFunc(next, func(l loaded) bool { return l.policy.Name == "" }) {
		problems = append(problems, api.Problem{Reason: "the policy in force has no name, so no other can be served beside it: give it one"})
	} else if len(next) > 0 {
		r.enforce(ctx, next)
	}
	for _, problem := range problems {
		r.warn("a policy was not reloaded, and what was in force still is: " + problem.Reason)
	}
	r.agents.SetProblems(problems)
}

func (r *roster) load(old loaded, others []loaded, several bool) (l loaded, err error) {
	l.file = old.file
	if info, err := os.Stat(l.file); err == nil && old.fw != nil && !info.Mode().IsRegular() {
		return old, nil
	} else if err == nil && info.Size() == 0 {
		return l, fmt.Errorf("%s is empty: write {} in it for the default policy", l.file)
	}
	if l.policy, err = r.readPolicy(l.file); err == nil {
		err = l.checkName(others, several)
	}
	if err != nil {
		return l, err
	}
	var previous *tollhouse.Firewall
	if at := slices.IndexFunc(r.inForce, func(other loaded) bool { return other.policy.Name == l.policy.Name }); at >= 0 {
		previous = r.inForce[at].fw
	}
	if l.fw, err = r.build(l.policy, previous); err != nil {
		return l, fmt.Errorf("%s: %w", l.file, err)
	}
	if previous != nil {
		turn.Inherit(l.fw, previous)
	}
	_, _ = fmt.Fprintf(r.stderr, "Loaded %q, version %s\n", l.file, l.fw.PolicyVersion())
	return l, nil
}
