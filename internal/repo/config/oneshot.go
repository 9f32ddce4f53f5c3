package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sluice/sluice/internal/stack"
)

// oneShotKeys name a stack's jobs. An empty Variable or Resources lifts what is inherited.
type oneShotKeys struct {
	Variable  *string  `yaml:"variable"`
	Resources []string `yaml:"resources"`
}

func (k oneShotKeys) check() *badValue {
	switch {
	case k.Variable == nil && k.Resources == nil:
		return &badValue{key: "one_shot", reason: noJobsNamed}
	case k.Variable != nil && *k.Variable != "" && !hclsyntax.ValidIdentifier(*k.Variable):
		return &badValue{"variable", *k.Variable, "is not a variable's name; write the name alone, such as " + stack.DefaultJobsVariable}
	}
	for _, pattern := range k.Resources {
		if reason := whyNoAddress(placeholder.ReplaceAllString(pattern, "x"), "a job"); reason != "" {
			return &badValue{"resources", pattern, reason}
		}
	}
	return checkPlaceholders("resources", k.Resources...)
}

const noJobsNamed = "names no jobs; put variable, resources or both below it, indented"

// checkOneShotIsSet catches a bare "one_shot:", which would leave jobs unprotected.
func (k stackKeys) checkOneShotIsSet() *badValue {
	if _, written := k.source.find("one_shot"); written && k.OneShot == nil {
		return &badValue{key: "one_shot", reason: noJobsNamed}
	}
	return nil
}

const (
	addressName = `[\pL_*][\pL\pN_*-]*`
	addressKey  = `(?:\[(?:[\d*]+|"(?:[^"\\]|\\.)*")\]\*?)?`
)

var (
	addressSteps  = regexp.MustCompile(`^` + addressName + addressKey + `(?:\.` + addressName + addressKey + `)*$`)
	modulePath    = regexp.MustCompile(`^(?:module\.` + addressName + addressKey + `(?:\.|$))*`)
	resourceSteps = regexp.MustCompile(`^` + addressName + `\.` + addressName + addressKey + `$`)
)

// whyNoAddress says why a pattern can match no managed resource, or returns "".
func whyNoAddress(pattern, role string) string {
	inModule := modulePath.ReplaceAllString(pattern, "")
	kind, _, _ := strings.Cut(inModule, ".")
	switch {
	case slices.Contains([]string{"data", "ephemeral", "var", "local", "output"}, kind):
		return "is not a managed resource; only a resource block can be " + role
	case kind == "resource":
		return `is not a resource's address; leave out "resource."`
	case addressSteps.MatchString(pattern) && (inModule == "" || strings.Contains(pattern, "*") || resourceSteps.MatchString(inModule)):
		return ""
	}
	return `is not a resource's address; write it like kubernetes_job_v1.migrate or module.db.kubernetes_job_v1.seed["eu"], with "*" for any text`
}

// fillOneShot adds up the layers' resources, so that listing one job never frees another.
func (s *Stack) fillOneShot(layers []layer, placeholders *strings.Replacer) {
	jobs := &s.OneShot
	for _, l := range layers {
		if l.OneShot == nil {
			continue
		}
		if l.OneShot.Variable != nil {
			jobs.Variable, s.JobsVariableSet = *l.OneShot.Variable, true
		}
		if l.OneShot.Resources != nil && len(l.OneShot.Resources) == 0 {
			jobs.Resources = nil
		}
		for _, pattern := range l.OneShot.Resources {
			jobs.Resources = append(jobs.Resources, placeholders.Replace(pattern))
		}
	}
	slices.Sort(jobs.Resources)
	jobs.Resources = slices.Compact(jobs.Resources)
}
