package oneshot_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/oneshot"
	"github.com/sluice/sluice/internal/stack"
)

// resource is one instance in a plan. Its change and drift are JSON, less the braces.
type resource struct {
	address, from, change, drift string
	tainted, held                bool
}

const (
	noOp    = `"actions": ["no-op"]`
	create  = `"actions": ["create"]`
	remove  = `"actions": ["delete"]`
	replace = `"actions": ["delete", "create"]`
)

func update(before, after string) string {
	return fmt.Sprintf(`"actions": ["update"], "before": %s, "after": %s`, before, after)
}

func made(t *testing.T, resources []resource) oneshot.Made {
	var (
		m                     oneshot.Made
		prior, changes, drift []string
	)
	for _, r := range resources {
		kind, _, _ := strings.Cut(r.address, ".")
		head := fmt.Sprintf(`"mode": "managed", "address": %q, "type": %q, "previous_address": %q`, r.address, kind, r.from)
		if r.change != create && r.drift != remove {
			prior = append(prior, fmt.Sprintf(`{%s, "tainted": %t}`, head, r.tainted))
		}
		if r.change != "" {
			changes = append(changes, fmt.Sprintf(`{%s, "change": {%s}}`, head, r.change))
		}
		if r.drift != "" {
			drift = append(drift, fmt.Sprintf(`{%s, "change": {%s}}`, head, r.drift))
		}
		if r.held && r.from != "" {
			m.Held = append(m.Held, r.from)
		} else if r.held {
			m.Held = append(m.Held, r.address)
		}
	}
	text := fmt.Sprintf(`{"format_version": "1.2", "variables": {"on": {"value": true}}, "resource_changes": [%s], "resource_drift": [%s],
		"prior_state": {"format_version": "1.0", "values": {"root_module": {"resources": [%s]}}}}`,
		strings.Join(changes, ","), strings.Join(drift, ","), strings.Join(prior, ","))
	m.Plan = new(tfjson.Plan)
	if err := json.Unmarshal([]byte(text), m.Plan); err != nil {
		t.Fatal(err)
	}
	return m
}

// step is a plan that the rules must ask for, and what it shows.
type step struct {
	asked string
	shows []resource
}

func plan(asked string, shows ...resource) step { return step{asked, shows} }

func spell(s oneshot.Step) string {
	var words []string
	if s.Probe {
		words = append(words, "probe")
	}
	if s.Enabled {
		words = append(words, "on")
	}
	for _, address := range s.Hold {
		words = append(words, "hold="+address)
	}
	for _, address := range s.Replace {
		words = append(words, "replace="+address)
	}
	return strings.Join(words, " ")
}

func TestRules(t *testing.T) {
	const job = "a.job"
	var (
		listed   = stack.OneShot{Resources: []string{job}}
		gated    = stack.OneShot{Variable: "on"}
		implied  = stack.OneShot{Variable: "on", Implied: true}
		stored   = []oneshot.Stored{{Address: job}, {Address: "a.other"}}
		jobs     = stack.Flags{Jobs: true}
		revived  = resource{address: job, change: create, drift: remove}
		long     = `a.job["` + strings.Repeat("x", 300) + `"]`
		recorded = func(isGated bool, outcome stack.JobOutcome) []stack.JobRecord {
			return []stack.JobRecord{{Address: job, Gated: isGated, Outcome: outcome}}
		}
	)
	for name, c := range map[string]struct {
		oneShot stack.OneShot
		flags   stack.Flags
		records []stack.JobRecord
		stored  []oneshot.Stored
		steps   []step
		// want is the jobs; refused and warned are parts of a line.
		want, refused, warned string
	}{
		"no jobs, and a Kubernetes Job comes back": {
			steps: []step{plan("", revived, resource{address: "kubernetes_job_v1.a", change: create, drift: remove}, resource{address: "kubernetes_job.new", change: create})},
			want:  "kubernetes_job_v1.a unlisted",
		},
		"a real resource, moved to a job's address": {
			oneShot: gated, records: recorded(true, stack.JobDone), want: "a.job destroy",
			steps: []step{plan("", resource{address: job, from: "a.real", change: remove})},
		},
		"at the address of a job that was removed": {
			oneShot: gated, records: []stack.JobRecord{{Address: job, Gated: true, Outcome: stack.JobDone, Removed: true}},
			steps: []step{plan("", resource{address: job, change: remove})},
		},
		"replaced only for drift": {
			oneShot: listed, stored: stored, refused: "changed outside Terraform",
			steps: []step{plan("hold=a.job", resource{
				address: job, drift: update(`{"spec": [{"v": 1}]}`, `{"spec": [{"v": 2}]}`),
				change: replace + `, "before": {"spec": [{"v": 2}]}, "replace_paths": [["spec", 0, "v"]]`,
			})},
		},
		"replaced for its code, beside drift": {
			oneShot: listed, stored: stored, want: "a.job run changed",
			steps: []step{plan("hold=a.job", resource{
				address: job, drift: update(`{"v": 1, "status": 1}`, `{"v": 1, "status": 2}`),
				change: replace + `, "before": {"v": 1, "status": 2}, "replace_paths": [["v"]]`,
			})},
		},
		"vanished, and needed by a target": {
			oneShot: listed, stored: stored, flags: stack.Flags{Jobs: true, Targets: []string{"a.other"}}, refused: "would run again too",
			steps: []step{plan("on", revived)},
		},
		"held, and gone from the code": {
			oneShot: listed, stored: stored,
			steps: []step{plan("hold=a.job", resource{address: job, change: remove, held: true}), plan("", resource{address: job, drift: remove})},
		},
		"held, and only made sensitive": {
			oneShot: listed, stored: stored, want: "a.job hold",
			steps: []step{plan("hold=a.job", resource{address: job, change: update(`{"v": 1}`, `{"v": 1}`), held: true})},
		},
		"held, and moved off the list": {
			oneShot: listed, stored: stored, warned: "the nearest is a.jobs",
			steps: []step{
				plan("hold=a.job", resource{address: "a.jobs", from: job, change: noOp, held: true}),
				plan("", resource{address: "a.jobs", from: job, change: create, drift: remove}),
			},
		},
		"updated in place": {
			oneShot: listed, stored: stored, want: "a.job run changed",
			steps: []step{
				plan("hold=a.job", resource{address: job, change: update(`{"v": 1}`, `{"v": 2}`)}),
				plan("hold=a.job replace=a.job", resource{address: job, change: replace}),
			},
		},
		"updated to undo drift": {
			oneShot: listed, stored: stored, want: "a.job keep",
			steps: []step{plan("hold=a.job", resource{address: job, change: update(`{"v": 2, "id": 1}`, `{"v": 1}`) + `, "after_unknown": {"id": true}`, drift: update(`{"v": 1, "id": 1}`, `{"v": 2, "id": 1}`)})},
		},
		"updated beside other drift": {
			oneShot: listed, stored: stored, want: "a.job run changed",
			steps: []step{
				plan("hold=a.job", resource{address: job, change: update(`{"m": [{"v": 1, "rev": 2}]}`, `{"m": [{"v": 2, "rev": 2}]}`), drift: update(`{"m": [{"v": 1, "rev": 1}]}`, `{"m": [{"v": 1, "rev": 2}]}`)}),
				plan("hold=a.job replace=a.job", resource{address: job, change: replace}),
			},
		},
		"failed, and named by -replace": {
			oneShot: listed, stored: stored, records: recorded(false, stack.JobFailed), flags: stack.Flags{Replace: []string{job}},
			steps: []step{plan("", revived)}, want: "a.job run asked",
		},
		"interrupted, and vanished": {
			oneShot: listed, stored: stored, records: recorded(false, stack.JobInterrupted),
			steps: []step{plan("", revived)}, refused: "a.job was interrupted, and this plan would run it",
		},
		"tainted, vanished and long": {
			oneShot: listed, stored: []oneshot.Stored{{Address: long, Tainted: true}},
			steps: []step{plan("", resource{address: long, change: create, drift: remove})}, refused: "-target=ADDRESS",
		},
		"missed by the relay": {
			oneShot: listed, stored: stored, flags: stack.Flags{RefreshOnly: true},
			steps: []step{plan("hold=a.job", resource{address: job, drift: remove})}, refused: "did not recognize it",
		},
		"done, and not in the state": {
			oneShot: listed, records: recorded(false, stack.JobDone),
			steps: []step{plan("", resource{address: job, change: create})}, refused: "the state lacks it",
		},
		"listed, and deleted": {
			oneShot: listed, stored: stored, records: recorded(false, stack.JobDone),
			steps: []step{plan("hold=a.job", resource{address: job, change: remove})}, want: "a.job destroy",
		},
		"gated, vanished and unknown": {
			oneShot: gated, records: recorded(true, stack.JobUnknown),
			steps: []step{plan("", resource{address: job, drift: remove})}, refused: "has an unknown result, and this plan would remove it",
		},
		"tainted, and no job": {
			oneShot: gated,
			steps: []step{
				plan("", resource{address: job, change: remove, tainted: true}),
				plan("probe on", resource{address: job, change: remove, tainted: true}),
				plan("", resource{address: job, change: remove, tainted: true}),
			},
		},
		"implied and true": {oneShot: implied, steps: []step{plan("", resource{address: job, change: create})}, warned: "one_shot.variable"},
		"destroying what is only on record": {
			oneShot: listed, flags: stack.Flags{Destroy: true, Targets: []string{job}}, steps: []step{plan("")}, want: "a.job destroy",
			records: append(recorded(false, stack.JobFailed), stack.JobRecord{Address: "a.other", Outcome: stack.JobDone}),
		},
		"--jobs leaves what merely differs": {
			oneShot: implied, flags: jobs, want: "a.job gated run asked",
			steps: []step{
				plan("probe", resource{address: job, change: remove}, resource{address: "a.other", change: noOp}),
				plan("on replace=a.job", resource{address: job, change: replace}, resource{address: "a.other", change: replace}),
			},
		},
		"--jobs follows a move": {
			oneShot: listed, flags: jobs, want: "a.job run asked",
			steps: []step{plan("on", resource{address: job, from: "a.old", change: noOp}), plan("on replace=a.job", resource{address: job, change: replace})},
		},
		"--jobs leaves a target's dependency": {
			oneShot: stack.OneShot{Resources: []string{"a.*", "b.c"}}, stored: stored, flags: stack.Flags{Jobs: true, Targets: []string{job}},
			steps: []step{plan("on replace=a.job", resource{address: job, change: replace}, resource{address: "a.other", change: noOp})},
			want:  "a.job run asked; a.other keep",
		},
		"--jobs with a typo":        {oneShot: listed, flags: jobs, steps: []step{plan("on", resource{address: "a.jobs", change: noOp})}, refused: "a.job, which matches no resource"},
		"--jobs with nothing gated": {oneShot: gated, flags: jobs, steps: []step{plan("probe"), plan("on")}, refused: "no job would run"},
		"--jobs with no jobs":       {flags: jobs, refused: "has no one-shot jobs"},
		"-var for the variable":     {oneShot: gated, flags: stack.Flags{Vars: []stack.Setting{{Name: "on", Value: "true"}}}, refused: "plan --jobs"},
	} {
		t.Run(name, func(t *testing.T) {
			request, steps := oneshot.Request{OneShot: c.oneShot, Flags: c.flags, Records: c.records}, c.steps
			engine := oneshot.Engine{
				Relayed: true,
				State: func() ([]oneshot.Stored, error) {
					if len(c.oneShot.Resources) == 0 {
						t.Error("the state was read for nothing")
					}
					return c.stored, nil
				},
				Plan: func(s oneshot.Step) (oneshot.Made, error) {
					if len(steps) == 0 || spell(s) != steps[0].asked {
						t.Fatalf("asked for %q, want %+v", spell(s), steps)
					}
					shows := steps[0].shows
					steps = steps[1:]
					return made(t, shows), nil
				},
			}
			var verdict oneshot.Verdict
			err := request.Check()
			if err == nil {
				verdict, err = request.Plan(engine)
			}
			if (err != nil) != (c.refused != "") || err != nil && (!strings.Contains(err.Error(), c.refused) || len(err.Error()) >= 300) {
				t.Errorf("the error is %v, want a short one with %q", err, c.refused)
			}
			if warned := strings.Join(verdict.Warnings, "\n"); (warned != "") != (c.warned != "") || !strings.Contains(warned, c.warned) {
				t.Errorf("the warnings are %q, want %q", warned, c.warned)
			}
			var got []string
			for _, j := range verdict.Jobs {
				if j.Gated {
					j.Address += " gated"
				}
				got = append(got, strings.TrimSpace(fmt.Sprint(j.Address, " ", j.Action, " ", j.Cause)))
			}
			if strings.Join(got, "; ") != c.want || len(steps) > 0 {
				t.Errorf("the jobs are %q with %d plans not made, want %q", got, len(steps), c.want)
			}
		})
	}
}

func TestParseStateSpellsAddressesAsAPlanDoes(t *testing.T) {
	stored, err := oneshot.ParseState([]byte(`{"version": 4, "resources": [
		{"mode": "data", "type": "a", "name": "read", "instances": [{}]},
		{"mode": "managed", "module": "module.m[0]", "type": "a", "name": "b", "instances": [
			{"index_key": "x\"${y}\u003c", "schema_version": 2, "status": "tainted"}, {"index_key": 1, "deposed": "00"}]}]}`))
	want := []oneshot.Stored{
		{Address: `module.m[0].a.b["x\"$${y}<"]`, Type: "a", SchemaVersion: 2, Tainted: true},
		{Address: "module.m[0].a.b[1] (deposed)", Type: "a"},
	}
	if diff := cmp.Diff(want, stored); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
