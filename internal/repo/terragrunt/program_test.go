package terragrunt

import (
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/testing/testtools"
)

// The backend's settings carry the answers, since both sides report them.
func TestAgreesWithTerragrunt(t *testing.T) {
	files := tree{
		"where": "root", "live/where": "live", "live/app/where": "app", "shared/where": "shared",
		"live/app/v.tfvars": `a = "app"`, "live/v.tfvars": `a = "live"`,
		"live/app/t.tpl": `app`, "live/t.tpl": `${a} ${file("where")}`,
		"live/a/terragrunt.hcl": "", "live/b/terragrunt.hcl": "", "modules/vpc/main.tf": "",
		"shared/common.hcl": `
			locals {
				here     = "${basename(get_terragrunt_dir())} ${path_relative_to_include()} ${file("where")}"
				original = basename(get_original_terragrunt_dir())
				found    = file(find_in_parent_folders("where"))
			}`,
		"shared/source.hcl": `
			terraform { source = "${path_relative_from_include()}/../modules//vpc" }
			dependencies { paths = ["../a"] }`,
		"live/root.hcl": `
			locals { common = read_terragrunt_config("../../shared/common.hcl") }
			remote_state {
				backend = "local"
				config = merge(local.common.locals, {
					to       = path_relative_to_include()
					from     = path_relative_from_include()
					parent   = basename(get_parent_terragrunt_dir())
					dir      = basename(get_terragrunt_dir())
					repo     = "${get_path_to_repo_root()} ${get_path_from_repo_root()}"
					file     = file("where")
					template = templatefile("t.tpl", { a = "b" })
					tfvars   = jsondecode(read_tfvars_file("v.tfvars")).a
					fallback = find_in_parent_folders("absent.hcl", "none")
					default  = read_terragrunt_config("absent.hcl", { a = "default" }).a
					tried    = try(local.common.locals.absent, "tried")
				})
			}`,
		unitFile: includeRoot + `
			include "source" { path = "${get_repo_root()}/shared/source.hcl" }
			dependencies { paths = ["../b"] }`,
	}
	program, environ, root := testtools.Program(t, "terragrunt"), testtools.Environ(t, "terraform"), t.TempDir()
	root, err := filepath.EvalSymlinks(root)
	must(t, err)
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Join(root, path.Dir(name)), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	must(t, exec.CommandContext(t.Context(), "git", "init", "-q", root).Run())
	render := exec.CommandContext(t.Context(), program, "render", "--json")
	environ = append(environ, "TG_TF_PATH=terraform")
	render.Dir, render.Env, render.Stderr = filepath.Join(root, unitDir), environ, t.Output()
	output, err := render.Output()
	must(t, err)
	var rendered struct {
		Terraform    struct{ Source string }
		Dependencies struct{ Paths []string }
		RemoteState  struct{ Config map[string]string } `json:"remote_state"`
	}
	must(t, json.Unmarshal(output, &rendered))

	unit := read(files)
	settings := map[string]string{}
	for _, setting := range unit.Backend.Settings {
		settings[setting.Name] = setting.Value
	}
	check(t, "settings", rendered.RemoteState.Config, settings)
	check(t, "module", path.Join(unitDir, rendered.Terraform.Source), unit.Module)
	dependencies := ""
	for _, given := range rendered.Dependencies.Paths {
		dependencies += " " + path.Join(unitDir, given)
	}
	checkWords(t, "dependencies", dependencies, unit.Dependencies)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
