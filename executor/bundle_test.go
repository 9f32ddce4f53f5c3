package executor_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/wipe"
)

// handover is a fixture whose plans are made on a machine that is then gone.
type handover struct {
	*fixture
	blobs *testBlobs
	// plannedIn is the path of that machine's data directory.
	plannedIn, report string
}

func newHandover(t *testing.T, content files) *handover {
	h := &handover{blobs: newTestBlobs(t), report: filepath.Join(t.TempDir(), "report")}
	h.fixture = newFixture(t, content, withEnv("REPORT="+h.report), withModesEnforced(t))
	return h
}

func (h *handover) plan(spec runspec.Spec) (log string) {
	h.t.Helper()
	planner := h.newWorker(h.blobs)
	planner.succeed(spec)
	h.plannedIn = planner.dataDir
	must(h.t, wipe.Dir(planner.dataDir))
	return h.blobs.text("runs/" + spec.ID + "/log")
}

// newApplier has its own copy of the blob store, so that one plan serves several applies.
func (h *handover) newApplier() *worker {
	return h.newWorker(&testBlobs{files: maps.Clone(h.blobs.files)})
}

func (h *handover) applyElsewhere(plan runspec.Spec) (log string) {
	h.t.Helper()
	applier, apply := h.newApplier(), h.applyOf(plan)
	applier.succeed(apply)
	return applier.blobs.text("runs/" + apply.ID + "/log")
}

// unzippedBundle returns a plan's tar file.
func (h *handover) unzippedBundle(plan runspec.Spec) string {
	zipped, err := gzip.NewReader(strings.NewReader(h.blobs.text("runs/" + plan.ID + "/bundle")))
	must(h.t, err)
	text, err := io.ReadAll(zipped)
	must(h.t, err)
	return string(text)
}

// refuseAltered applies a plan whose bundle's note has one text in the place of another as long.
func (h *handover) refuseAltered(plan runspec.Spec, old, altered, refusal string) {
	h.t.Helper()
	var bundle bytes.Buffer
	zipped := gzip.NewWriter(&bundle)
	_, err := io.WriteString(zipped, strings.Replace(h.unzippedBundle(plan), old, altered, 1))
	must(h.t, errors.Join(err, zipped.Close()))
	applier := h.newApplier()
	applier.blobs.files["runs/"+plan.ID+"/bundle"] = bundle.Bytes()
	applier.expect(h.applyOf(plan), runspec.Failed, refusal)
}

// reporting is a resource whose provisioner leaves what a command prints in the file $REPORT.
func reporting(command string) string {
	return fmt.Sprintf("resource \"terraform_data\" \"report\" {\n  provisioner \"local-exec\" { command = %q }\n}\n", "set -e; ("+command+`) >"$REPORT"`)
}

// duringPlan is a data source that runs a command.
func duringPlan(command string) string {
	return fmt.Sprintf("data \"external\" \"writer\" { program = [\"sh\", \"-ec\", %q] }\n", command+"; echo {}")
}

func TestAPlanIsAppliedOnAnotherMachine(t *testing.T) {
	t.Parallel()
	remote := newModuleRepo(t)
	remote.publish(files{"sub/main.tf": `variable "unused" { default = 1 }`, "sub/text": "as-fetched "})
	h := newHandover(t, files{
		"app/committed": "old", "app/doomed": "", "far/away": "untouched ",
		"app/main.tf": fmt.Sprintf("module \"m\" { source = %q }\n", "git::file://"+remote.source+"//sub?ref=moving") +
			"resource \"random_pet\" \"a\" {}\n" +
			duringPlan(`printf 'new ' >committed; rm doomed; echo 'printf built' >tool; chmod +x tool; ln -s "$PWD/tool" link`) +
			reporting(`test ! -e doomed; cat .terraform/modules/m/sub/text committed ../far/away; ./link`),
	})
	plan := h.spec(inWorkspace("blue"))
	h.plan(plan)
	remote.publish(files{"sub/text": "moved-on "})
	bundle := h.unzippedBundle(plan)
	lacks(t, bundle, "untouched", "\x7fELF")

	h.refuseAltered(plan, `"platform":"`+runtime.GOOS[:1], `"platform":"?`, "give a pool workers of one kind only")
	hash := regexp.MustCompile(`"hash":"h1:.{8}`).FindString(bundle)
	h.refuseAltered(plan, hash, `"hash":"h1:AAAAAAAA`, "cannot install the very package")
	environ := h.config.Environ
	h.restart(withOldTerraform(t))
	h.newApplier().expect(h.applyOf(plan), runspec.Failed, "this worker cannot get terraform")
	h.config.Environ = environ
	equal(t, "a refused apply has run", exists(h.report), false)

	log := h.applyElsewhere(plan)
	equal(t, "what the apply saw", read(t, h.report), "as-fetched new untouched built")
	contains(t, log, "relaying registry.terraform.io/hashicorp/random")
}

func TestAnEncryptedPlanIsAppliedElsewhereWithoutTheRelay(t *testing.T) {
	t.Parallel()
	h := newHandover(t, files{"far/away": "linked ", "app/main.tf": `
variable "passphrase" {}
variable "session" { ephemeral = true }
terraform {
  backend "local" { path = "/outside.tfstate" }
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = var.passphrase
      iterations = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    plan { method = method.aes_gcm.m }
    state { method = method.aes_gcm.m }
  }
}
resource "null_resource" "a" {
  triggers = { name = basename(path.cwd) }
  provisioner "local-exec" { command = "(cat $FAR; printf ${var.session}) >$REPORT" }
}`})
	h.engine = stack.Tofu
	// The plan's checkout only links to what its code does not name.
	h.restart(withEnv("FAR=../far/away"))
	plan := h.spec(withVar("passphrase", "sixteen-or-more-characters"), withVar("session", "fleeting"), func(s *runspec.Spec) { s.Stack.NoRelay = true })
	lacks(t, h.plan(plan), fullCopy)
	lacks(t, h.applyElsewhere(plan), "relaying")
	equal(t, "what the apply saw", read(t, h.report), "linked fleeting")
}

func TestAUnitIsAppliedOnAnotherMachine(t *testing.T) {
	t.Parallel()
	h := newHandover(t, files{
		"module/committed": "old",
		"module/main.tf":   duringPlan(`printf 'new ' >committed; printf built >artifact`) + reporting("cat committed artifact"),
		"app/terragrunt.hcl": `terraform { source = "../module" }
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_terragrunt_dir()}/terraform.tfstate" }
}`,
	})
	plan := h.spec(asUnit)
	h.plan(plan)
	h.applyElsewhere(plan)
	equal(t, "what the apply saw", read(t, h.report), "new built")
}

func TestAWorkflowIsAppliedOnAnotherMachine(t *testing.T) {
	t.Parallel()
	server := newStateServer(t)
	h := newHandover(t, files{"app/main.tf": server.httpBackend() + `resource "null_resource" "a" {}`})
	plan := h.spec(
		planStage(runs(`mkdir $PLANFILE.cache; TF_PLUGIN_CACHE_DIR=$PLANFILE.cache terraform init; terraform plan -out $PLANFILE; printf one >../made; printf two >$PLANFILE.note`)),
		applyStage(runs(`terraform apply $PLANFILE; cat ../made $PLANFILE.note >$REPORT`)))
	h.plan(plan)
	h.applyElsewhere(plan)
	equal(t, "what the apply saw", read(t, h.report), "onetwo")
	contains(t, server.state("/app"), "null_resource")
}

func TestAPlanWithAnAbsolutePathNeedsTheSameDataDirectory(t *testing.T) {
	t.Parallel()
	h := newHandover(t, files{
		"app/main.tf":        "variable \"here\" {}\n" + `resource "terraform_data" "a" { input = var.here }` + "\n" + reporting("printf applied"),
		"app/terragrunt.hcl": `inputs = { here = get_terragrunt_dir() }`,
		"hashed/main.tf":     `resource "terraform_data" "a" { input = sha1(abspath(path.module)) }`,
		"written/main.tf":    oneResource + duringPlan("pwd >where"),
	})
	var plan runspec.Spec
	for _, c := range []struct{ dir, reason string }{
		{"hashed", "main.tf uses abspath"}, {"written", `"written/where" has an absolute path`}, {"app", "values with an absolute path"},
	} {
		plan = h.spec(func(s *runspec.Spec) { s.Stack.Dir, s.Stack.Terragrunt = c.dir, c.dir == "app" })
		h.plan(plan)
		h.newApplier().expect(h.applyOf(plan), runspec.Failed, c.reason, "give all workers of a pool the same --data-dir path, and plan again")
	}
	equal(t, "a refused apply has run", exists(h.report), false)

	h.restart(func(c *executor.Config) { c.DataDir = h.plannedIn })
	twin := &worker{Executor: h.Executor, t: t, blobs: h.blobs}
	twin.succeed(h.applyOf(plan))
	equal(t, "what the apply saw", read(t, h.report), "applied")
}
