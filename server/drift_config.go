package server

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // CRON_TZ has to work in an image without zone files.

	"github.com/robfig/cron/v3"

	"github.com/sluice/sluice/vcs"
)

// Drift is drift in the server's config file. Its zero value checks nothing.
type Drift struct {
	Schedule string `yaml:"schedule"`
	// Repos are globs like the allowlist's; none means all.
	Repos []string `yaml:"repos"`
}

// driftPlan says when to check which repositories. Its schedule is nil for never.
type driftPlan struct {
	schedule cron.Schedule
	repos    allowlist
	// named are checked even if Sluice has never heard of them.
	named []vcs.Repo
}

func newDriftPlan(config Drift, forges []vcs.Forge) (plan driftPlan, err error) {
	if config.Schedule == "" && len(config.Repos) == 0 {
		return plan, nil
	}
	if plan.schedule, err = parseSchedule(config.Schedule); err != nil {
		return plan, fmt.Errorf("the drift schedule %q: %w; write it like \"0 6 * * 1-5\", \"CRON_TZ=Europe/Paris 0 6 * * *\" or \"@every 12h\"", config.Schedule, err)
	}
	if plan.repos, err = newRepoFilter(config.Repos); err != nil {
		return plan, fmt.Errorf("drift: %w", err)
	}
	for _, name := range config.Repos {
		if name = strings.TrimSpace(name); name == "" || strings.ContainsAny(name, "*!") {
			continue
		}
		repo := vcs.ParseRepo(name)
		at := slices.IndexFunc(forges, func(f vcs.Forge) bool {
			bare, _, _ := net.SplitHostPort(f.Traits().Host)
			return strings.EqualFold(repo.Host, f.Traits().Host) || strings.EqualFold(repo.Host, bare)
		})
		if at < 0 {
			return plan, fmt.Errorf("drift: %s is on no forge that is set up", name)
		}
		plan.named = append(plan.named, vcs.Repo{Host: forges[at].Traits().Host, Path: repo.Path})
	}
	return plan, nil
}

func parseSchedule(text string) (cron.Schedule, error) {
	fields := strings.Fields(text)
	// The parser panics on a zone with nothing after it.
	if len(fields) == 1 && strings.Contains(text, "TZ=") {
		return nil, errors.New("it has only a time zone")
	}
	// The parser takes any shorter time, even a negative one, for a second.
	if at := slices.Index(fields, "@every"); at >= 0 && at+1 < len(fields) {
		if every, err := time.ParseDuration(fields[at+1]); err == nil && every < time.Second {
			return nil, errors.New("that is less than a second")
		}
	}
	schedule, err := cron.ParseStandard(strings.Join(fields, " "))
	if err == nil && schedule.Next(time.Now()).IsZero() {
		err = errors.New("that day never comes")
	}
	return schedule, err
}

// newRepoFilter starts from all repositories, unless a glob includes some.
func newRepoFilter(globs []string) (allowlist, error) {
	includes := false
	for _, glob := range globs {
		if _, err := newAllowlist([]string{"*", glob}); err != nil || strings.TrimSpace(glob) == "" {
			return allowlist{}, fmt.Errorf("%q in repos is not like github.com/acme/infra or github.com/acme/*", glob)
		}
		includes = includes || !strings.HasPrefix(strings.TrimSpace(glob), "!")
	}
	if !includes {
		globs = append([]string{"*"}, globs...)
	}
	return newAllowlist(globs)
}
