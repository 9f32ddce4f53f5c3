package executor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

func runningJobs(s *runspec.Spec) { s.Flags.Jobs = true }

func withOneShot(oneShot stack.OneShot) func(*runspec.Spec) {
	return func(s *runspec.Spec) { s.Stack.OneShot = oneShot }
}

func withLedger(records ...stack.JobRecord) func(*runspec.Spec) {
	return func(s *runspec.Spec) { s.Jobs = records }
}

// planJobs makes a plan, and checks its jobs and how many plans its log shows.
func (f *fixture) planJobs(spec runspec.Spec, shown int, want ...string) *runspec.PlanResult {
	f.t.Helper()
	plan := f.succeed(spec).Plan
	var jobs []string
	for _, job := range plan.Jobs {
		jobs = append(jobs, strings.TrimSpace(fmt.Sprint(job.Address, " ", job.Action, " ", job.Cause)))
	}
	equal(f.t, "jobs", strings.Join(jobs, "; "), strings.Join(want, "; "))
	equal(f.t, "plans in the log", strings.Count(f.log(spec), fmt.Sprintf("sluice: %s plan\n", f.engine)), shown)
	return plan
}

func TestAVanishedJobIsHeldUntilItsCodeChanges(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		dir := t.TempDir()
		code := func(name, content, more string) files {
			return files{"app/job/main.tf": fmt.Sprintf(`
resource "local_file" %[2]q {
  for_each = toset(["a b"])
  filename = "%[1]s/job"
  content  = %[3]q
}
resource "local_file" "plain" {
  filename = "%[1]s/plain"
  content  = "plain"
}
resource "terraform_data" "after" { input = local_file.%[2]s["a b"].id }
%[4]s`, dir, name, content, more), "app/main.tf": "module \"m\" {\nsource = \"./job\"\ncount = 1\n}"}
		}
		f := newFixture(t, code("old", "one", ""))
		f.engine = engine
		listed := withOneShot(stack.OneShot{Resources: []string{"module.m.local_file.old"}})
		first := f.spec(listed)
		f.planJobs(first, 1, `module.m[0].local_file.old["a b"] run new`)
		f.succeed(f.applyOf(first))

		must(t, os.Remove(filepath.Join(dir, "job")))
		must(t, os.Remove(filepath.Join(dir, "plain")))
		second := f.spec(listed)
		equal(t, "counts", f.planJobs(second, 1, `module.m[0].local_file.old["a b"] hold`).Counts, stack.Counts{Add: 1})
		f.succeed(f.applyOf(second))
		equal(t, "the job came back", exists(filepath.Join(dir, "job")), false)
		equal(t, "the unlisted file", read(t, filepath.Join(dir, "plain")), "plain")
		if engine == stack.Tofu {
			return
		}

		f.planJobs(f.spec(listed, func(s *runspec.Spec) { s.Flags.RefreshOnly = true }), 1, `module.m[0].local_file.old["a b"] hold`)
		f.expect(f.spec(listed, func(s *runspec.Spec) { s.Stack.NoRelay = true }), runspec.Failed, "has vanished", "off for this stack", "--jobs")
		f.planJobs(f.spec(listed, runningJobs), 1, `module.m[0].local_file.old["a b"] run asked`)

		const moved = "moved {\nfrom = local_file.old\nto = local_file.new\n}"
		listed = withOneShot(stack.OneShot{Resources: []string{"module.m.local_file.new"}})
		f.commit(code("new", "one", moved))
		equal(t, "counts", f.planJobs(f.spec(listed), 2, `module.m[0].local_file.new["a b"] hold`).Counts, stack.Counts{Move: 1})

		f.commit(code("old", "two", ""))
		changed := f.spec(withOneShot(stack.OneShot{Resources: []string{"*.old"}}))
		equal(t, "counts", f.planJobs(changed, 2, `module.m[0].local_file.old["a b"] run changed`).Counts, stack.Counts{Add: 1, Change: 1})
		f.succeed(f.applyOf(changed))
		equal(t, "the job", read(t, filepath.Join(dir, "job")), "two")
	})
}

func TestAJobWithAnUnlistedTwinIsRefusedAndCanBeDropped(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "job")
	f := newFixture(t, files{"app/main.tf": fmt.Sprintf("resource \"local_file\" \"a\" {\ncount = 2\nfilename = %q\ncontent = \"same\"\n}", file)})
	f.succeed(f.planned())
	must(t, os.Remove(file))
	f.expect(f.spec(withOneShot(stack.OneShot{Resources: []string{"local_file.a[0]"}})), runspec.Failed, "local_file.a[1] has the same values")

	// The engine sees nothing to destroy, but the job's record must be able to go.
	drop := f.spec(withLedger(stack.JobRecord{Address: "local_file.a[0]", Outcome: stack.JobUnknown}))
	drop.Flags = stack.Flags{Destroy: true, Targets: []string{"local_file.a[0]"}}
	equal(t, "changes", f.planJobs(drop, 1, "local_file.a[0] destroy").Changes, true)
	equal(t, "removed", strings.Join(f.succeed(f.applyOf(drop)).RemovedJobs, " "), "local_file.a[0]")
}

const gatedJob = `
variable "jobs_enabled" { default = false }
resource "terraform_data" "job" {
  count = var.jobs_enabled == true ? 1 : 0
  provisioner "local-exec" { command = %q }
}
`

func TestGatedJobsRunOnlyWhenAsked(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		runs := filepath.Join(t.TempDir(), "runs")
		f := newFixture(t, files{
			"app/main.tf":       fmt.Sprintf(gatedJob, "echo ran >>"+runs) + "variable \"token\" {\nephemeral = true\ndefault = \"\"\n}",
			"app/a.auto.tfvars": "jobs_enabled = true",
		}, withEnv("TF_VAR_jobs_enabled=true", "TF_CLI_ARGS_plan=-var=jobs_enabled=true"))
		f.engine = engine
		gated := withOneShot(stack.OneShot{Variable: "jobs_enabled", Implied: true})
		done := withLedger(stack.JobRecord{Address: "terraform_data.job[0]", Gated: true, Outcome: stack.JobDone})
		for _, replaced := range []int{0, 1} {
			spec := f.spec(gated, runningJobs)
			equal(t, "counts", f.planJobs(spec, 1, "terraform_data.job[0] run asked").Counts, stack.Counts{Add: 1, Destroy: replaced})
			f.succeed(f.applyOf(spec))
		}

		spec := f.spec(gated, done)
		plan := f.planJobs(spec, 1, "terraform_data.job[0] clean-up")
		equal(t, "counts", plan.Counts, stack.Counts{CleanUp: 1})
		equal(t, "only clean-up", plan.OnlyCleanUp && len(plan.Destroys) == 0, true)
		f.succeed(f.applyOf(spec))
		equal(t, "runs", read(t, runs), "ran\nran\n")
	})
}

func TestAUnitsFailedJobIsNotRemovedUnasked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": fmt.Sprintf(gatedJob, "false"), "app/terragrunt.hcl": "inputs = { jobs_enabled = true }"})
	gated := withOneShot(stack.OneShot{Variable: "jobs_enabled"})
	f.expect(f.spec(asUnit, withOneShot(stack.OneShot{Variable: "job_enabled"})), runspec.Failed, "did you mean jobs_enabled?")
	f.expect(f.planned(asUnit, gated, runningJobs), runspec.Failed)

	refused := f.spec(asUnit, gated)
	f.expect(refused, runspec.Failed, "terraform_data.job[0] is tainted", "`plan --destroy -- -target=terraform_data.job[0]`")
	f.expect(f.applyOf(refused), runspec.Failed, "plan again")

	drop := f.spec(asUnit, gated, withLedger(stack.JobRecord{Address: "terraform_data.job[0]", Gated: true, Outcome: stack.JobFailed}))
	drop.Flags = stack.Flags{Destroy: true, Targets: []string{"terraform_data.job[0]"}}
	equal(t, "counts", f.planJobs(drop, 1, "terraform_data.job[0] destroy").Counts, stack.Counts{Destroy: 1})
}
