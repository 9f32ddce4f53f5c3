package main

import (
	"encoding"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/testing/fuzztest"
)

// It stops short of load, which would open whatever files the input names.
func FuzzConfigFile(f *testing.F) {
	const filename, token = "server.yaml", "hunter2-hunter2"
	seeds := []string{
		"listen: ':4141'\nparallel: 4\nallow-forks: yes\nmemory-limit: 1.5GiB\nrun-timeout: 1h30m\nretention: 30d\nlog-level: warn\nlog-format: json\ngithub-app-id: 7\n",
		"guards:\n  - repos: [github.com/acme/prod-*]\n    approvers: [acme/sre]\n    comment: summary\n    policies:\n      - {name: cost, path: /etc/cost, owners: [acme/finance]}\n",
		"workflows:\n  checked:\n    plan: [init, plan, {run: tflint}]\nguards:\n  - repos: ['**']\n    workflow: checked\n    overridable: [workflow]\n",
		"env:\n  - phases: [plan]\n    values: {AWS_PROFILE: read-only}\n  - stacks: [prod/*]\n    command: [/etc/credentials, \"{dir}\"]\n",
	}
	for _, seed := range seeds {
		if err := config.DecodeStrict(filename, []byte(seed), new(serveOptions)); err != nil {
			f.Fatal(err)
		}
	}
	fuzztest.Run(f, seeds, func(t *testing.T, rest string) {
		text := "api-token: " + token + "\n" + rest
		fuzztest.SameHoweverSaved(t, text, func(raw []byte) string {
			var o serveOptions
			err := config.DecodeStrict(filename, raw, &o)
			if fuzztest.PointsInto(t, err, filename, text); err == nil {
				err = config.CheckPins(o.Guards, o.Workflows)
			}
			said := fmt.Sprint(o.Listen, o.Parallel, o.MemoryLimit, o.RunTimeout, o.Retention, o.APIToken, o.Env, len(o.Guards), err)
			if strings.Contains(said, token) && !strings.Contains(rest, token) {
				t.Fatalf("the token shows in %s", said)
			}
			return said
		})
	})
}

// load sets a flag anew from its text, which must therefore lose nothing.
func FuzzSizeAndPeriod(f *testing.F) {
	fuzztest.Run(f, []string{"500MB", "1.5 GiB", "20GB", "9,007,199,254,740,993", "7EiB", "30d", "65535d", "1h30m0.5s", "0"}, func(t *testing.T, text string) {
		readsBack[size](t, text)
		readsBack[period](t, text)
	})
}

func readsBack[T interface {
	~int64
	encoding.TextMarshaler
}, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, text string) {
	var first, second T
	if P(&first).UnmarshalText([]byte(text)) != nil {
		return
	}
	written, err := first.MarshalText()
	if err == nil {
		err = P(&second).UnmarshalText(written)
	}
	if err != nil || first < 0 || second != first {
		t.Fatalf("%d is written as %s, which reads as %d: %v", first, written, second, err)
	}
}
