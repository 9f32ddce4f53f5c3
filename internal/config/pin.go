package config

import "strings"

// Pin is the operator's word on the guards of some repositories. A key that is
// set overrides the repository's, for every stack.
type Pin struct {
	// Repos are globs on "host/owner/name", in any case. One that matches a
	// group covers its subgroups, and one that starts with "!" excludes.
	Repos      []string `yaml:"repos"`
	PolicyKeys `yaml:",inline"`
	GuardKeys  `yaml:",inline"`
}

// Validate reports the first bad value. DecodeStrict does so too, with its line.
func (p Pin) Validate() error {
	if bad := p.check(); bad != nil {
		return bad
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
	return firstBad(checkGlobs("repos", p.Repos...), p.PolicyKeys.check(), p.GuardKeys.check())
}

// Covers reports whether the pin holds for repo, which is "host/owner/name".
func (p Pin) Covers(repo string) bool {
	covered := false
	for _, glob := range p.Repos {
		glob, excludes := strings.CutPrefix(strings.ToLower(glob), "!")
		if MatchesOrIsUnder(glob, strings.ToLower(repo)) {
			if excludes {
				return false
			}
			covered = true
		}
	}
	return covered
}
