package config_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
)

func TestPoolLayersAndPins(t *testing.T) {
	cfg, err := config.Parse([]byte(`defaults: {pool: shared}
stacks:
  - {dir: prod/*, pool: production}
  - {dir: prod/app, workspaces: [eu, test], overrides: {test: {pool: default}}}`))
	equal(t, err, nil)
	pinned := config.Pin{GuardKeys: config.GuardKeys{Pool: "sandbox"}}
	for name, c := range map[string]struct {
		pins config.Pins
		want []string
	}{
		"no pin":      {nil, []string{"hooks=shared", "dev=shared", "prod/app:eu=production", "prod/app:test="}},
		"pinned":      {config.Pins{pinned}, []string{"hooks=sandbox", "dev=sandbox", "prod/app:eu=sandbox", "prod/app:test=sandbox"}},
		"overridable": {config.Pins{pinned, {Overridable: []string{"pool"}}}, []string{"hooks=shared", "dev=shared", "prod/app:eu=production", "prod/app:test="}},
	} {
		t.Run(name, func(t *testing.T) {
			got := []string{"hooks=" + c.pins.HookPool(cfg)}
			for _, s := range cfg.Under(c.pins).Resolve(map[string]bool{"dev": true, "prod/app": true}, nil).Stacks {
				got = append(got, s.Name+"="+s.Guards.Pool)
			}
			equal(t, got, c.want)
		})
	}
}

func TestPoolNames(t *testing.T) {
	for _, name := range []string{"a", "007", "eu-west_1", strings.Repeat("a", 40)} {
		equal(t, resolve(t, "defaults:\n  pool: "+name, "a").Stacks[0].Guards.Pool, name)
	}
	for _, name := range []string{"Production", "a,b", "a--b", "a-", "_a", "{tenant}", strings.Repeat("a", 41)} {
		text := "defaults:\n  pool: '" + name + "'"
		_, err := config.Parse([]byte(text))
		startsWith(t, text, err, `sluice.yaml:2: pool: "`+name+`" cannot name a pool; use`)
	}
}
