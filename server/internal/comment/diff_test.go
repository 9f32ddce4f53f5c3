package comment

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/testing/testtools"
)

func realDiff(t *testing.T, engine string) string {
	t.Helper()
	dir, program, environ := t.TempDir(), testtools.Program(t, engine), testtools.Environ(t)
	if err := os.CopyFS(dir, os.DirFS("testdata/heredocs")); err != nil {
		t.Fatal(err)
	}
	var out []byte
	for _, args := range []string{"init", "apply -auto-approve -var item=old", "plan -out=saved -var item=new", "show -no-color saved"} {
		cmd := exec.CommandContext(t.Context(), program, strings.Fields(args)...)
		cmd.Dir, cmd.Env = dir, environ
		var err error
		if out, err = cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s %s: %v\n%s", engine, args, err, out)
		}
	}
	return string(out)
}

func TestOnlyRealMarkersAreColoured(t *testing.T) {
	want := []string{
		`-/+ resource "terraform_data" "changed" {`,
		`! triggers_replace = {`,
		`! a_string = "old <<-EOT" -> "new <<-EOT"`,
		`! b_text = <<-EOT`, `- - old`, `+ - new`,
		`! c_list = [`, `! <<-EOT`, `- - old`, `+ - new`,
		`! d_json = jsonencode(`, `! {`, `! text = <<-EOT`, `- - old`, `+ - new`,
		`! e_after = "old" -> "new"`,
		`+ resource "terraform_data" "swapped" {`, `+ triggers_replace = <<-EOT`,
		`- resource "terraform_data" "swapped" {`, `- triggers_replace = <<-EOT`,
	}
	for _, engine := range []string{"terraform", "tofu"} {
		t.Run(engine, func(t *testing.T) {
			rendered := Render(View{Stacks: []Row{{Name: "app", State: Planned, Diff: realDiff(t, engine)}}}, gitHubLimit)
			_, diff, _ := strings.Cut(rendered, "```diff\n")
			var coloured []string
			for line := range strings.Lines(diff) {
				if words := strings.Fields(line); strings.IndexAny(line, "+-!") == 0 && words[1] != "id" {
					coloured = append(coloured, strings.Join(words, " "))
				}
			}
			if d := cmp.Diff(want, coloured); d != "" {
				t.Errorf("coloured lines:\n%s\nin:\n%s", d, diff)
			}
		})
	}
}

func TestHeredocOpenings(t *testing.T) {
	for _, opening := range []string{
		"  ~ a = <<~EOT", "  ~ a = <<-EOT # forces replacement", "  ~ a = 1 -> <<-EOT", "    a = <<-EOT", "    EOT -> <<-EOT",
	} {
		var d diffColourer
		d.colour(opening)
		var got []string
		for _, line := range []string{"        - text", "", "      - - gone", "    EOT", "        - b = 1"} {
			got = append(got, d.colour(line))
		}
		want := []string{"        - text", "", "-       - gone", "    EOT", "-         b = 1"}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("after %q:\n%s", opening, diff)
		}
	}
}
