package config

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/stack"
)

// PolicySet is an entry of a pin's policies.
type PolicySet struct {
	Name         string   `yaml:"name"`
	Path         string   `yaml:"path"`
	Args         []string `yaml:"args"`
	Owners       []string `yaml:"owners"`
	Waivers      int      `yaml:"waivers"`
	NotTheAuthor bool     `yaml:"not_the_author"`
}

var policyName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_. /-]*$`)

func (p PolicySet) check() *badValue {
	switch {
	case p.Name == stack.ProtectSet:
		return &badValue{"name", p.Name, "is taken by the built-in guard; choose another"}
	case !policyName.MatchString(p.Name):
		return &badValue{key: "name", reason: `a policy set needs one, of letters, digits, "-" and "_"`}
	case p.Path == "":
		return &badValue{key: "path", reason: "name the directory of the Rego files"}
	case !filepath.IsAbs(p.Path):
		return &badValue{"path", p.Path, "must be absolute, so that it cannot lead into a pull request's files"}
	case p.Waivers < 0:
		return &badValue{key: "waivers", reason: "must not be negative"}
	}
	return checkPeople("owners", p.Owners)
}

func checkPolicies(sets []PolicySet) *badValue {
	for i, set := range sets {
		if slices.ContainsFunc(sets[:i], func(earlier PolicySet) bool { return earlier.Name == set.Name }) {
			return &badValue{"policies", set.Name, "is the name of two sets; give each its own"}
		}
		if bad := set.check(); bad != nil {
			return bad
		}
	}
	return nil
}

// addTo replaces the set of the same name, if there is one.
func (p PolicySet) addTo(sets []stack.PolicySet) []stack.PolicySet {
	set := stack.PolicySet(p)
	set.Owners = nil
	for _, owner := range p.Owners {
		set.Owners = append(set.Owners, strings.TrimPrefix(owner, "@"))
	}
	return append(slices.DeleteFunc(sets, func(have stack.PolicySet) bool { return have.Name == p.Name }), set)
}
