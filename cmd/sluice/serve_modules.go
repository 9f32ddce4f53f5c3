package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/server"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/github"
)

var hostAndPort = regexp.MustCompile(`^[a-z0-9]([a-z0-9._-]*[a-z0-9])?(:\d+)?$`)

func (o *serveOptions) bindModules(flags *pflag.FlagSet) {
	flags.StringVar((*string)(&o.ModuleTokenHosts), "module-token-hosts", "", "`list` of the hosts that get --module-token (default: those of the forges)")
	flags.BoolVar(&o.GitHubAppModuleToken, "github-app-module-token", false, "give runs a read-only token of the GitHub App, for private modules")
}

func (o *serveOptions) moduleAccess(forges []vcs.Forge) (server.ModuleAccess, error) {
	switch {
	case o.ModuleToken == "" && o.ModuleTokenHosts != "":
		return server.ModuleAccess{}, errors.New("--module-token-hosts needs --module-token")
	case o.ModuleToken != "" && o.GitHubAppModuleToken:
		return server.ModuleAccess{}, errors.New("give --module-token or --github-app-module-token, not both")
	case o.GitHubAppModuleToken:
		return o.appModuleAccess(forges)
	case o.ModuleToken == "":
		return server.ModuleAccess{}, nil
	}
	hosts := config.CommaList(strings.ToLower(string(o.ModuleTokenHosts))).Values()
	for _, host := range hosts {
		if !hostAndPort.MatchString(host) {
			return server.ModuleAccess{}, fmt.Errorf("--module-token-hosts: %q is not a host like git.example.com", host)
		}
	}
	if len(hosts) == 0 {
		for _, forge := range forges {
			hosts = append(hosts, forge.Traits().Host)
		}
	}
	access := server.ModuleAccess{Token: o.ModuleToken}
	for _, host := range hosts {
		access.Sites = append(access.Sites, o.siteOf(host))
	}
	return access, nil
}

func (o *serveOptions) appModuleAccess(forges []vcs.Forge) (server.ModuleAccess, error) {
	if o.GitHubAppID == 0 {
		return server.ModuleAccess{}, errors.New("--github-app-module-token needs --github-app-id; with a token, use --module-token")
	}
	var access server.ModuleAccess
	for _, forge := range forges {
		if app, ok := forge.(*github.Forge); ok {
			host := app.Traits().Host
			access.Sites = []string{o.siteOf(host)}
			access.Mint = func(ctx context.Context, repo vcs.Repo) (secret.Value, error) {
				if repo.Host != host {
					return "", nil
				}
				return app.ModuleToken(ctx, repo)
			}
		}
	}
	return access, nil
}

// siteOf gives a forge's address as it is configured, and any other host's with https.
func (o *serveOptions) siteOf(host string) string {
	for _, configured := range []string{o.GitHubURL, o.GitLabURL, o.GiteaURL} {
		address, err := url.Parse(configured)
		if err != nil {
			continue
		}
		defaultPort := ":443"
		if address.Scheme == "http" {
			defaultPort = ":80"
		}
		if strings.TrimSuffix(strings.ToLower(address.Host), defaultPort) == host {
			return address.Scheme + "://" + host + strings.TrimRight(address.EscapedPath(), "/")
		}
	}
	return "https://" + host
}
