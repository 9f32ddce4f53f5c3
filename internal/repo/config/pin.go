package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// StepSource is where a repository's workflows and hooks may be defined, besides the server's config.
type StepSource string

// The values of steps_from.
const (
	FromServer        StepSource = "server"
	FromDefaultBranch StepSource = "default_branch"
	FromPullRequest   StepSource = "pull_request"
)

// Pin is the operator's word on the guards of some repositories. A key that is
// set overrides the repository's, for every stack, unless it is Overridable.
type Pin struct {
	// Repos are globs on "host/owner/name", in any case. One that matches a
	// group covers its subgroups, and one that starts with "!" excludes.
	Repos      []string `yaml:"repos"`
	PolicyKeys `yaml:",inline"`
	GuardKeys  `yaml:",inline"`
	// Overridable are the keys for which the repository's own value wins.
	Overridable []string `yaml:"overridable"`

	StepsFrom StepSource `yaml:"steps_from"`
	// AllowedWorkflows are the server's workflows that a repository may pick; nil means all.
	AllowedWorkflows []string    `yaml:"allowed_workflows"`
	Hooks            Hooks       `yaml:"hooks"`
	Policies         []PolicySet `yaml:"policies"`
}

func (p Pin) yields(key string) bool { return slices.Contains(p.Overridable, key) }

func (Pin) homeOf(key string) string {
	if key == "workflows" {
		return "at the top level; to pick one, write workflow"
	}
	return ""
}

func checkOverridable(keys []string) *badValue {
	guards := map[string]reflect.Value{}
	collectFields(reflect.ValueOf(PolicyKeys{}), guards)
	collectFields(reflect.ValueOf(GuardKeys{}), guards)
	for _, key := range keys {
		if _, ok := guards[key]; !ok {
			return &badValue{"overridable", key, "is not a guard that a repository can set; " + choices(key, slices.Sorted(maps.Keys(guards)))}
		}
	}
	return nil
}

func (p Pin) check() *badValue {
	if len(p.Repos) == 0 {
		return &badValue{key: "repos", reason: "name at least one repository, such as github.com/acme/*"}
	}
	for _, glob := range p.Repos {
		if strings.Contains(glob, "://") {
			return &badValue{"repos", glob, "must be written as host/owner/name"}
		}
	}
	return firstBad(
		checkGlobs("repos", p.Repos...), p.PolicyKeys.check(), p.GuardKeys.check(), checkOverridable(p.Overridable),
		checkChoice("steps_from", p.StepsFrom, FromServer, FromDefaultBranch, FromPullRequest), checkPolicies(p.Policies),
	)
}

var hostPort = regexp.MustCompile(`^([^/]*):\d+/`)

// Covers reports whether the pin holds for repo, which is "host/owner/name".
// As in the allowlist, a glob need not name the host's port.
func (p Pin) Covers(repo string) bool {
	repo = strings.ToLower(repo)
	portless, covered := hostPort.ReplaceAllString(repo, "$1/"), false
	for _, glob := range p.Repos {
		glob, excludes := strings.CutPrefix(strings.ToLower(glob), "!")
		if MatchesOrIsUnder(glob, repo) || MatchesOrIsUnder(glob, portless) {
			if excludes {
				return false
			}
			covered = true
		}
	}
	return covered
}
