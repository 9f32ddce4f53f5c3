package repair_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/repair"
	"github.com/sluice/sluice/executor/internal/statefile"
	"github.com/sluice/sluice/internal/testing/testtools"
)

const (
	swapped = `
resource "null_resource" "swapped" {
  triggers = { round = %d }
  lifecycle { create_before_destroy = true }
}
`
	firstRound  = `resource "null_resource" "dropped" {}`
	secondRound = `
resource "random_password" "secret" { length = 20 }
resource "null_resource" "provisioned" {}
resource "null_resource" "unstarted" {}
module "m" {
  source   = "./m"
  for_each = toset(["a", "b c"])
}
output "password" {
  value     = random_password.secret.result
  sensitive = true
}
`
)

type engine struct {
	t            *testing.T
	program, dir string
	environ      []string
}

func (e engine) run(args ...string) []byte {
	e.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(e.t.Context(), e.program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = e.dir, e.environ, &stderr
	out, err := cmd.Output()
	if err != nil {
		e.t.Fatalf("%v: %v\n%s%s", args, err, out, &stderr)
	}
	return out
}

func (e engine) write(name, text string) {
	path := filepath.Join(e.dir, name)
	must(e.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(e.t, os.WriteFile(path, []byte(text), 0o600))
}

// stepOf is the finished step that made or deleted a real object.
func stepOf(action tfjson.Action, o statefile.Object) journal.Step {
	s := journal.Step{Action: action, Status: journal.Finished, Provisioned: true, Resource: journal.Resource{
		Address: o.Address(), Module: o.Resource.Module, Type: o.Resource.Type, Name: o.Resource.Name, IndexKey: o.Key,
		Provider: o.Resource.Provider, SensitiveAttributes: o.SensitiveAttributes, Dependencies: o.Dependencies,
	}}
	s.Answer = &journal.Answer{New: o.Attributes, Private: o.Private, SchemaVersion: int64(o.SchemaVersion)}
	if action == tfjson.ActionDelete {
		s.Answer = &journal.Answer{Prior: o.Attributes}
	}
	s.Replaces, s.CreateFirst = o.CreateBeforeDestroy, o.CreateBeforeDestroy
	return s
}

func TestEnginesPlanJustWhatIsLeft(t *testing.T) {
	for _, name := range []string{"terraform", "tofu", "0.13.7"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := engine{t: t, dir: t.TempDir(), environ: testtools.Environ(t)}
			account := journal.Account{Header: journal.Header{Run: "run"}}
			if strings.HasPrefix(name, "0.") {
				e.program, account.EngineVersion = testtools.OldTerraform(t, name), name
			} else {
				e.program = testtools.Program(t, name)
			}
			e.write("m/main.tf", `resource "null_resource" "n" { count = 2 }`)
			e.write("main.tf", fmt.Sprintf(swapped, 2)+secondRound)
			e.run("init")
			e.write("main.tf", fmt.Sprintf(swapped, 1)+firstRound)
			e.run("apply", "-auto-approve")
			account.Base = e.run("state", "pull")
			account.Refreshed = account.Base
			e.write("main.tf", fmt.Sprintf(swapped, 2)+secondRound)
			e.run("apply", "-auto-approve")
			complete := e.run("state", "pull")

			before, err := statefile.Parse(account.Base)
			must(t, err)
			after, err := statefile.Parse(complete)
			must(t, err)
			var password struct{ Result string }
			for _, o := range after.Objects {
				account.Steps = append(account.Steps, stepOf(tfjson.ActionCreate, o))
				if o.Resource.Name == "secret" {
					must(t, json.Unmarshal(o.Attributes, &password))
				}
			}
			for _, o := range before.Objects {
				account.Steps = append(account.Steps, stepOf(tfjson.ActionDelete, o))
			}
			if got, err := repair.Repair(complete, account); err != nil || got.State != nil {
				t.Fatalf("the engine's own last state gave %s, %v", got.State, err)
			}

			for i := range account.Steps {
				switch s := &account.Steps[i]; {
				case s.Name == "unstarted", s.Name == "swapped" && s.Action == tfjson.ActionDelete:
					notStarted(s)
				case s.Name == "provisioned":
					unprovisioned(s)
				}
			}
			got, err := repair.Repair(account.Base, account)
			must(t, err)
			e.write("terraform.tfstate", string(account.Base))
			e.write("repaired", string(got.State))
			e.run("state", "push", "repaired")
			if again, err := repair.Repair(e.run("state", "pull"), account); err != nil || again.State != nil {
				t.Fatalf("the pushed state gave %s, %v", again.State, err)
			}

			e.run("plan", "-out=plan")
			var plan tfjson.Plan
			must(t, json.Unmarshal(e.run("show", "-json", "plan"), &plan))
			var changes []string
			for _, c := range plan.ResourceChanges {
				if !c.Change.Actions.NoOp() {
					changes = append(changes, fmt.Sprint(c.Address, c.Change.Actions, c.DeposedKey != ""))
				} else if c.Name == "secret" && (password.Result == "" || c.Change.After.(map[string]any)["result"] != password.Result) {
					t.Error("the password has changed")
				}
			}
			slices.Sort(changes)
			want := []string{"null_resource.provisioned[delete create] false", "null_resource.swapped[delete] true", "null_resource.unstarted[create] false"}
			if diff := cmp.Diff(want, changes); diff != "" {
				t.Error(diff)
			}
		})
	}
}
