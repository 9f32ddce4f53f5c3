package server

import (
	"errors"
	"strings"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/vcs"
)

// Check gives all the faults for which New would refuse the config, and touches no file.
func (c Config) Check() error {
	c.PublicURL = strings.TrimRight(c.PublicURL, "/")
	general := c.checkGeneral()
	if general == nil {
		_, general = auth.New(auth.Config{Token: c.APIToken, PublicURL: c.PublicURL, OIDC: c.OIDC})
	}
	_, listErr := newAllowlist(c.Allowlist)
	runner := c.Executor
	runner.DataDir, runner.Secrets, runner.GitDir = c.DataDir, c.Secrets, new(mirrors).gitDir
	_, driftErr := newDriftPlan(c.Drift, c.Forges)
	_, notifyErr := newReceivers(c.Notify)
	return errors.Join(general, listErr, driftErr, notifyErr, runner.Check())
}

// Allows says why the allowlist does not let a repository in, if it does not.
func (c Config) Allows(repo vcs.Repo) error {
	list, err := newAllowlist(c.Allowlist)
	if err != nil {
		return err
	}
	return list.check(repo)
}
