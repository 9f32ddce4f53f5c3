package drift

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // CRON_TZ has to work in an image without zone files.

	"github.com/robfig/cron/v3"

	"github.com/sluice/sluice/server/internal/repos"
	"github.com/sluice/sluice/vcs"
)

// Config is drift in the server's config file. Its zero value checks nothing.
type Config struct {
	Schedule string `yaml:"schedule"`
	// Repos are globs like the allowlist's; none means all.
	Repos []string `yaml:"repos"`
}

// Schedule says when to check which repositories. Its times are nil for never.
type Schedule struct {
	times  cron.Schedule
	filter repos.Allowlist
	// named are checked even if Sluice has never heard of them.
	named []vcs.Repo
}

// NewSchedule checks a config.
func NewSchedule(config Config, forges []vcs.Forge) (s Schedule, err error) {
	if config.Schedule == "" && len(config.Repos) == 0 {
		return s, nil
	}
	if s.times, err = parseSchedule(config.Schedule); err != nil {
		return s, fmt.Errorf("the drift schedule %q: %w; write it like \"0 6 * * 1-5\", \"CRON_TZ=Europe/Paris 0 6 * * *\" or \"@every 12h\"", config.Schedule, err)
	}
	if s.filter, err = repos.NewFilter(config.Repos); err != nil {
		return s, fmt.Errorf("drift: %w", err)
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
			return s, fmt.Errorf("drift: %s is on no forge that is set up", name)
		}
		s.named = append(s.named, vcs.Repo{Host: forges[at].Traits().Host, Path: repo.Path})
	}
	return s, nil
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
