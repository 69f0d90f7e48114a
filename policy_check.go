package tollhouse

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text/yamlfile"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// A policySection is a part of a Policy that checks its own values. Having
// the method, on a value receiver, is enough to be found at any depth.
type policySection interface {
	check(c policyCheck)
}

// A policyCheck stands at one key of a policy and takes complaints about it.
type policyCheck struct {
	policy *Policy
	file   *yamlfile.File // nil for a policy built in code
	path   yamlfile.Path
	errs   *[]error
}

// validate checks a policy that was built in code.
func (p *Policy) validate() error { return checkPolicy(p, nil) }

func checkPolicy(p *Policy, file *yamlfile.File) error {
	var errs []error
	policyCheck{policy: p, file: file, errs: &errs}.walk(reflect.ValueOf(p))
	return errors.Join(errs...)
}

// at moves down by keys (string) and list indices (int).
func (c policyCheck) at(steps ...any) policyCheck {
	c.path = c.path.To(steps...)
	return c
}

// errorf refuses the policy. Give the cause, a colon and the fix.
func (c policyCheck) errorf(format string, args ...any) {
	const enough = 10
	switch err := fmt.Errorf(format, args...); {
	case len(*c.errs) == enough:
	case c.file != nil:
		*c.errs = append(*c.errs, c.file.Locate(c.path, err))
	default:
		*c.errs = append(*c.errs, fmt.Errorf("%s: %w", c.path, err))
	}
}

// warnf adds to the warnings of a policy that came from a file.
func (c policyCheck) warnf(format string, args ...any) {
	if c.file != nil {
		c.file.Warn(c.path, fmt.Sprintf(format, args...))
	}
}

func (c policyCheck) walk(v reflect.Value) {
	if v = reflect.Indirect(v); !v.IsValid() {
		return
	}
	if s, ok := v.Interface().(policySection); ok {
		s.check(c)
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if key := yamlfile.Key(field); key != "" {
				c.at(key).walk(value)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			c.at(i).walk(v.Index(i))
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			c.at(key.String()).walk(v.MapIndex(key))
		}
	}
}

// checkOneOf complains unless got is allowed. List "" first to allow the default.
func checkOneOf[T ~string](c policyCheck, got T, allowed ...T) {
	if slices.Contains(allowed, got) {
		return
	}
	var names []string
	for _, a := range allowed {
		if a != "" {
			names = append(names, string(a))
		}
	}
	last := len(names) - 1
	c.errorf("%.40q is not allowed here: use %s or %s", string(got), strings.Join(names[:last], ", "), names[last])
}

// maxTimeout is a day, in seconds.
const maxTimeout = 24 * 60 * 60

func (p Policy) check(c policyCheck) {
	for i, name := range p.Capabilities {
		checkOneOf(c.at("capabilities", i), name, "tools", "memory", "inter_agent", "reasoning_model")
	}
}

func (s Settings) check(c policyCheck) {
	if !(s.Timeout >= 0 && s.Timeout <= maxTimeout) {
		c.at("timeout").errorf("%v is out of range: give seconds, from 0 (the default of 30) to %d", s.Timeout, maxTimeout)
	}
	checkOneOf(c.at("actions_mode"), s.ActionsMode, "", ModeBlock, ModeLog)
	if s.Mode != "" {
		checkModeSetting(c.at("mode"), s.Mode)
	}
	for _, class := range slices.Sorted(maps.Keys(s.ModeByClass)) {
		at := c.at("mode_by_class", string(class))
		checkOneOf(at, class, Request, Ingest, Recall, Reply)
		checkModeSetting(at, s.ModeByClass[class])
	}
	for i, class := range s.Classes {
		checkOneOf(c.at("classes", i), class, allClasses...)
	}
	if s.Classes != nil && len(s.Classes) == 0 {
		c.at("classes").warnf("the list is empty, so nothing is screened: remove the key to screen every class")
	}
	checkOneOf(c.at("fail"), s.Fail, "", FailSafe, FailOpen, FailClosed)
	checkOneOf(c.at("sensitivity"), s.Sensitivity, "", SensitivityLow, SensitivityNormal, SensitivityHigh)
	checkOneOf(c.at("unread"), s.Unread, "", ActionPass, ActionWithhold)
	checkOneOf(c.at("on_block"), s.OnBlock, "", ActionWithhold, ActionRedact)
	if err := notice.Check(s.WithheldTemplate); err != nil {
		c.at("withheld_template").errorf("%w", err)
	}
}

func checkModeSetting(c policyCheck, m Mode) {
	if m == ModeOff {
		c.errorf(`"off" is not a mode: use passthrough, or leave the class out of settings.classes`)
		return
	}
	checkOneOf(c, m, ModeBlock, ModeLog, ModePassthrough)
}

func (s FewShot) check(c policyCheck) {
	checkOneOf(c.at("class"), s.Class, "", Request, Ingest)
	if s.Prompt == "" {
		c.warnf("the example has no prompt: add one, or remove the example")
	}
	if !slices.Contains([]Verdict{"", Pass, Block, Review}, s.Verdict) {
		c.at("verdict").warnf("%.40q is not a verdict: use pass or block", string(s.Verdict))
	}
}

func (t Tools) check(c policyCheck) {
	for _, tool := range slices.Sorted(maps.Keys(t.Class)) {
		at := c.at("class", tool)
		checkOneOf(at, t.Class[tool], Ingest, Recall)
		if t.Class[tool] == Ingest && slices.Contains(t.Recall, tool) {
			at.errorf("the tool is ingest here but is listed under tools.recall: remove one of the two")
		}
	}
	for _, tool := range slices.Sorted(maps.Keys(t.Content)) {
		checkOneOf(c.at("content", tool), t.Content[tool], allContents...)
	}
	for _, tool := range slices.Sorted(maps.Keys(t.Sensitivity)) {
		checkOneOf(c.at("sensitivity", tool), t.Sensitivity[tool], SensitivityLow, SensitivityNormal, SensitivityHigh)
	}
	for _, tool := range slices.Sorted(maps.Keys(t.OnBlock)) {
		at := c.at("on_block", tool)
		checkOneOf(at, t.OnBlock[tool], ActionWithhold, ActionRedact)
		if t.OnBlock[tool] == ActionRedact && c.policy.ClassOf(tool) == Recall {
			at.warnf("a blocked recall result is always withheld whole: remove this entry")
		}
	}
}

func (p IgnorePhrase) check(c policyCheck) {
	if p.Boundary == "" {
		c.errorf("the entry has no boundary: name the tool where the phrase is harmless, as in boundary: fetch_url")
	}
	if strings.TrimSpace(p.Text) == "" {
		c.errorf("the entry has no text: give the phrase to ignore")
	}
}
