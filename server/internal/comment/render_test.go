package comment

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/stack"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const (
	gitHubLimit = 65536
	serverURL   = "https://sluice.example.com"

	createDiff = `  # aws_sqs_queue.jobs will be created
  + resource "aws_sqs_queue" "jobs" {
      + arn  = (known after apply)
      + name = "jobs"
    }

Plan: 1 to add, 0 to change, 0 to destroy.
`
	replaceDiff = `  # aws_db_instance.main must be replaced
-/+ resource "aws_db_instance" "main" {
      ~ engine = "mysql" -> "postgres" # forces replacement
        # (12 unchanged attributes hidden)
    }

  # aws_iam_user.people["ann"] will be destroyed
  - resource "aws_iam_user" "people" {
      - name = "ann" -> null
    }

  # aws_iam_user.people["bob"] will be destroyed
  - resource "aws_iam_user" "people" {
      - name = "bob" -> null
    }

Plan: 1 to add, 0 to change, 3 to destroy.
`
	credentialsError = `
Error: No valid credential sources found

  with provider["registry.terraform.io/hashicorp/aws"],
  on main.tf line 1, in provider "aws":
   1: provider "aws" {
`
)

func row(name string, state State) Row {
	dir, _, _ := strings.Cut(name, ":")
	return Row{Name: name, State: state, Because: []string{dir + "/main.tf"}, Engine: "terraform 1.15.5", URL: serverURL + "/runs/" + name}
}

func creating(name string, state State) Row {
	r := row(name, state)
	r.Counts, r.Diff = &stack.Counts{Add: 1}, createDiff
	return r
}

func destroying(name string, state State) Row {
	r := row(name, state)
	r.Counts, r.Diff = &stack.Counts{Add: 1, Destroy: 3}, replaceDiff
	r.Destroys, r.Replaces = []string{`aws_iam_user.people["ann"]`, `aws_iam_user.people["bob"]`}, []string{"aws_db_instance.main"}
	return r
}

func failing(name string, state State, err string) Row {
	r := row(name, state)
	r.Error = err
	return r
}

func unchanged(name string) Row {
	r := row(name, NoChanges)
	r.Counts = &stack.Counts{}
	return r
}

func viewOf(rows ...Row) View {
	return View{
		Head: "4f2a9c1d0e8b", Base: "b71e03a55c2f", BaseBranch: "main", Stacks: rows, URL: serverURL + "/pulls/7",
		Next: []Phrase{Say("Get an approval from someone with write access."), Say("Comment `sluice apply`.")},
	}
}

func tenants() View {
	var rows []Row
	for i := range 150 {
		name := fmt.Sprintf("customer:c%03d", i)
		switch {
		case i == 77:
			rows = append(rows, destroying(name, Planned))
		case i%50 == 20:
			rows = append(rows, failing(name, PlanFailed, credentialsError))
		case i%10 == 9:
			rows = append(rows, unchanged(name))
		default:
			rows = append(rows, creating(name, Planned))
		}
	}
	return viewOf(rows...)
}

func examples() map[string]View {
	three := viewOf(unchanged("network"), creating("app", Planned), destroying("db", Planned))
	three.Unclaimed = []string{"README.md", "scripts/deploy.sh"}
	three.Stacks[1].Warnings = []string{"This stack exists on main, but its state is empty."}

	failed := viewOf(failing("eu", PlanFailed, credentialsError), failing("us", PlanFailed, credentialsError),
		failing("users", ApplyFailed, "Error: creating aws_iam_user.people[\"ann\"]: access denied\n\nRequest 42 was refused."),
		row("dns", Interrupted))
	failed.Next = []Phrase{Say("Check what the apply of `dns` did, then comment `sluice recover -p dns`."), Say("Fix the errors and push.")}

	waiting := viewOf(creating("app", Preview), creating("jobs", Waiting), row("dns", Planning))
	waiting.Stacks[0].Note, waiting.Stacks[1].Note = Say("locked by #5, first in the queue"), Say("for `app`")
	waiting.Stacks[1].Flags = []string{"-target=aws_sqs_queue.jobs"}
	waiting.Notices = []Phrase{Say("`app` is planned again when its lock is free.")}

	applied := viewOf(creating("app", Applied), destroying("db", Applied))
	applied.Merged, applied.Next = true, nil

	summary := viewOf(creating("app", Planned), destroying("db", Planned), failed.Stacks[0], failed.Stacks[2])
	summary.Summary = true

	problem := viewOf()
	problem.Problem = "sluice.yaml:4: unknown key \"stack\"; did you mean \"stacks\"?"
	problem.Next = []Phrase{Say("Fix it and push.")}

	nothing := viewOf()
	nothing.Unclaimed, nothing.Next = []string{"README.md"}, nil

	jobs := viewOf(unchanged("cache"), creating("db", Planned))
	jobs.Stacks[0].Counts.CleanUp = 1
	jobs.Stacks[0].Jobs = []Job{{Address: "kubernetes_job_v1.warm[0]", Note: Say("is **cleaned up**")}}
	jobs.Stacks[1].Flags = []string{"--jobs"}
	jobs.Stacks[1].Jobs = []Job{
		{Address: "kubernetes_job_v1.backfill", Note: Say("is **held**")},
		{Address: "kubernetes_job_v1.migrate", Note: Say("**will run**"), Runs: true},
	}

	orphans := []stack.Orphan{
		{
			Addresses: []string{"aws_sqs_queue.jobs"}, Type: "aws_sqs_queue", Doubt: stack.InFlight,
			Values: []stack.Setting{{Name: "name", Value: `"jobs"`}}, Import: "import {\n  to = aws_sqs_queue.jobs\n  id = \"ID\"\n}\n",
		},
		{Addresses: []string{"aws_eip.a[0]", "aws_eip.a[1]"}, Type: "aws_eip", Doubt: stack.Ambiguous},
	}
	crashed := viewOf(row("dns", Interrupted), creating("app", Planned))
	crashed.Stacks[0].Progress = &Progress{
		Finished: []Step{{"create", "aws_route53_zone.main", false}, {"update", "aws_route53_record.mx", true}},
		InFlight: []Step{{"delete", "aws_route53_record.old", false}},
	}
	crashed.Stacks[1].Orphans, crashed.Stacks[1].CreatesOrphans = orphans, []string{"aws_sqs_queue.jobs"}

	return map[string]View{
		"crashed": crashed,
		"jobs":    jobs,
		"one":     viewOf(creating("app", Planned)), "three": three, "many": tenants(), "errors": failed, "waiting": waiting,
		"applied": applied, "summary": summary, "problem": problem, "nothing": nothing,
	}
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs; if that is intended, run the test with -update:\n%s", path, diff)
	}
}

func TestGolden(t *testing.T) {
	views := examples()
	for name, view := range views {
		golden(t, name+".md", Render(view, gitHubLimit)+"\n")
	}
	golden(t, "tight.md", Render(large(300, 40), 4000)+"\n")
}

// large has stacks that all differ. Every tenth destroys, and some fail.
func large(stacks, diffLines int) View {
	var rows []Row
	for i := range stacks {
		r := creating(fmt.Sprintf("stack-%04d", i), Planned)
		r.Counts = &stack.Counts{Add: i + 1}
		r.Diff = strings.Repeat(fmt.Sprintf("      + name = %q\n", r.Name), diffLines)
		switch {
		case i%10 == 5:
			r.Counts.Destroy, r.Destroys = 1, []string{fmt.Sprintf("aws_s3_bucket.b%d", i)}
		case i%50 == 9:
			r = failing(r.Name, PlanFailed, "Error: no access to "+r.Name)
		}
		rows = append(rows, r)
	}
	return viewOf(rows...)
}

func TestDiffsShareTheRoomFairly(t *testing.T) {
	view := large(3, 5000)
	view.Stacks[2].Diff = createDiff
	got := Render(view, 20_000)

	first, second := strings.Count(got, `"stack-0000"`), strings.Count(got, `"stack-0001"`)
	if first < 250 || max(first-second, second-first) > 2 {
		t.Errorf("the long diffs got %d and %d lines", first, second)
	}
	for _, want := range []string{"Plan: 1 to add", fmt.Sprintf("… %d lines cut", 5000-first), view.URL} {
		if !strings.Contains(got, want) {
			t.Errorf("the comment lacks %q", want)
		}
	}
}

func TestCutWithoutAddressSaysHowToGetLinks(t *testing.T) {
	view := large(1, 5000)
	view.URL = ""
	if got := Render(view, 4000); !strings.Contains(got, "--public-url") {
		t.Errorf("no remedy in:\n%s", got)
	}
}

func TestThousandStacks(t *testing.T) {
	view := large(1000, 500)
	for _, limit := range []int{4000, gitHubLimit, 1_000_000} {
		got := Render(view, limit)
		if len(got) > limit || len(got) < limit*3/4 {
			t.Errorf("used %d of %d bytes", len(got), limit)
		}
		for _, want := range []string{"100 to destroy", "aws_s3_bucket.b5", "no access to stack-0009", "```diff", "sluice apply", view.URL} {
			if !strings.Contains(got, want) {
				t.Errorf("in %d bytes, the comment lacks %q", limit, want)
			}
		}
	}
}

func TestSummaryHidesDetails(t *testing.T) {
	view := examples()["summary"]
	view.Stacks[0].Flags = []string{`-target=a.b["quoted\"]carol"]`}
	rendered := Render(view, gitHubLimit)
	view.Summary = false
	full := Render(view, gitHubLimit)
	for _, detail := range []string{`"ann"`, "carol", "postgres", "Request 42"} {
		if strings.Contains(rendered, detail) || !strings.Contains(full, detail) {
			t.Errorf("%s should be in the full comment only", detail)
		}
	}
}

func BenchmarkRender(b *testing.B) {
	for _, stacks := range []int{100, 1000} {
		b.Run(fmt.Sprint(stacks), func(b *testing.B) {
			view := large(stacks, 3000)
			for b.Loop() {
				Render(view, gitHubLimit)
			}
		})
	}
}
