package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/server"
)

func TestModuleFlags(t *testing.T) {
	const forges = "--public-url http://sluice.test --gitlab-token bot-token --gitlab-webhook-secret hook-secret " +
		"--gitea-url http://Gitea.test:80/git/ --gitea-token other-token --gitea-webhook-secret hook-secret "
	for flags, want := range map[string]string{
		"--module-token reader": "[https://gitlab.com http://gitea.test/git]",
		"--module-token reader --module-token-hosts Git.test:8443,gitea.test": "[https://git.test:8443 http://gitea.test/git]",
		"--module-token reader --module-token-hosts http://git.test":          "is not a host",
		"--module-token bot-token":                                            "one of the server's own secrets",
		"--module-token-hosts git.test":                                       "needs --module-token",
		"--github-app-module-token":                                           "needs --github-app-id",
		"--github-app-module-token --module-token reader":                     "not both",
	} {
		var o serveOptions
		set := pflag.NewFlagSet("serve", pflag.ContinueOnError)
		o.bind(set)
		if err := set.Parse(strings.Fields(forges + flags)); err != nil {
			t.Fatal(err)
		}
		config, err := o.serverConfig(nil)
		if err == nil && o.ModuleToken == o.GitLabToken {
			_, err = server.New(config)
		}
		got := "[" + strings.Join(config.Modules.Sites, " ") + "]"
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", flags, got, want)
		}
	}
}
