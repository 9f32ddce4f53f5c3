package atlantis

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

type sluicePolicy struct {
	Name         string   `yaml:"name"`
	Path         string   `yaml:"path"`
	Owners       []string `yaml:"owners,omitempty"`
	Waivers      int      `yaml:"waivers,omitempty"`
	NotTheAuthor bool     `yaml:"not_the_author,omitempty"`
}

// checkedRepos gives globs on the repositories whose plans are checked. An
// exclusion cannot be undone, so it is made only after the last inclusion.
func (s *server) checkedRepos() (globs []string) {
	if s.settings.isOn("enable-policy-checks") {
		globs = []string{"**"}
	}
	for i, r := range s.rules {
		switch {
		case isOn(r.PolicyCheck):
			globs = append(globs, r.globs...)
		case !isOff(r.PolicyCheck) || globs == nil:
		case isEverything(r.globs):
			globs = nil
		case slices.ContainsFunc(s.rules[i:], func(later rule) bool { return isOn(later.PolicyCheck) && later.mayOverlap(r) }):
			s.add(Dropped, r.PolicyCheck.Line, "policy_check: false is not honoured, since a later entry may turn it on again")
		default:
			for _, glob := range r.globs {
				globs = append(globs, "!"+glob)
			}
		}
	}
	return globs
}

func (s *server) addPolicies() {
	all, pin := s.keys.Policies, sluicePin{Repos: s.checkedRepos()}
	switch {
	case pin.Repos == nil && len(all.Sets) > 0:
		s.add(Loosens, all.Sets[0].Line, "policies are left out, as nothing turns them on; if Atlantis has --enable-policy-checks, set ATLANTIS_ENABLE_POLICY_CHECKS=true")
		return
	case pin.Repos == nil:
		return
	case len(all.Sets) == 0:
		s.add(Refused, 0, "enable-policy-checks or policy_check is on, but there are no policy_sets to carry over; name the file that has them with --repos-yaml")
		return
	}
	if all.ConftestVersion.Value != "" {
		s.add(Dropped, all.ConftestVersion.Line, "conftest_version: Sluice runs the conftest on its PATH, or the one that --conftest names")
	}
	s.add(Note, 0, "policies: all namespaces are checked, and not only main; set args on a policy set to narrow that")
	for _, source := range all.Sets {
		set := source.Value
		s.choice("source", set.Source, "local", "github")
		if set.Source.Value == "github" || !path.IsAbs(set.Path) {
			s.add(Refused, source.Line, "policy_sets: %q needs source: local and an absolute path, so that no pull request can change it", set.Name)
			continue
		}
		if sticky := cmp.Or(set.Sticky.Value, all.Sticky.Value); sticky == nil || !*sticky {
			s.add(Loosens, source.Line, "sticky_policy_approvals is always on: a waiver outlasts a new plan that has no new finding")
		}
		if regex := cmp.Or(set.ItemRegex, all.ItemRegex); regex.Value != "" {
			s.add(Dropped, regex.Line, "policy_item_regex is not used; each of conftest's messages is one finding")
		}
		owners := append(s.owners(all.waiverKeys), s.owners(set.waiverKeys)...)
		switch {
		case len(owners) > 0:
		case len(all.Owners.Teams.Value)+len(set.Owners.Teams.Value) > 0:
			s.add(Refused, source.Line, "policy_sets: none of the owners of %q can be carried over, so any writer could waive it; write each team as organization/slug", set.Name)
		default:
			s.add(Loosens, source.Line, "policy_sets: %q has no owners, so nobody could waive it, and now an approver or any writer can; give it owners", set.Name)
		}
		pin.Policies = append(pin.Policies, sluicePolicy{
			Name: set.Name, Path: set.Path, Owners: owners,
			Waivers: cmp.Or(set.ApproveCount, all.ApproveCount), NotTheAuthor: set.PreventSelfApprove,
		})
	}
	s.checksPolicies = true
	s.checksEveryRepo = slices.Contains(pin.Repos, "**") && !slices.ContainsFunc(pin.Repos, func(glob string) bool { return glob[0] == '!' })
	s.addPin(all.Sets[0].Line, pin)
}

// owners gives a team its organization, without which Sluice would take it for a user.
func (s *server) owners(keys waiverKeys) []string {
	owners := slices.Clone(keys.Owners.Users)
	for _, team := range keys.Owners.Teams.Value {
		switch owner := s.settings.owner(); {
		case strings.Contains(team, "/"):
			owners = append(owners, team)
		case owner != "" && !strings.Contains(team, " "):
			owners = append(owners, owner+"/"+team)
		default:
			s.add(Dropped, keys.Owners.Teams.Line, "owners.teams: %q is left out; add it to owners as organization/slug", team)
		}
	}
	return owners
}
