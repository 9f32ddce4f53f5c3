package executor_test

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/testtools"
)

func TestChoiceOfEngine(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": oneResource})
	install := func(name, reported string) {
		writeScript(t, f.data("engines", "terraform", name, "terraform"), fmt.Sprintf(
			`[ "$1" != version ] || exec echo '{"terraform_version": "%s"}'`+"\n"+`exec '%s' "$@"`, reported, testtools.Program(t, "terraform")))
	}
	for _, version := range []string{"9.2.0", "9.10.0", "9.11.0-rc1", "10.0.0"} {
		install(version, version)
	}
	install("8.0.0", "8.0.1")
	needs := func(version string, constraints ...string) executor.Spec {
		return f.spec(func(s *executor.Spec) { s.Stack.Version, s.Stack.Constraints = version, constraints })
	}
	if version := f.succeed(needs("", ">= 1.0")).EngineVersion; version[:2] != "1." {
		t.Errorf("%s was chosen over the one on PATH", version)
	}
	equal(t, "a named pre-release", f.succeed(needs("9.11.0-rc1", ">= 9.11")).EngineVersion, "9.11.0-rc1")
	f.expect(needs("", "~> 7.0"), executor.Failed, "no terraform matches ~> 7.0", "PATH has 1.", "engines/terraform/<version>/terraform")
	f.expect(needs("9.2.0", "< 9"), executor.Failed, "names terraform 9.2.0, but")
	f.expect(needs("0.12.31"), executor.Failed, ">= 0.13")
	f.expect(needs("8.0.0"), executor.Failed, "holds version 8.0.1")
	f.expect(needs("", "newest"), executor.Failed, "not a version constraint")

	first, second := needs("", ">= 9", "< 10"), needs("9.10.0")
	equal(t, "the newest match", f.succeed(first).EngineVersion, "9.10.0")
	f.succeed(second)
	install("9.12.0", "9.12.0")
	equal(t, "the apply's version", f.succeed(f.applyOf(first)).EngineVersion, "9.10.0")
	install("9.10.0", "9.10.10")
	f.expect(f.applyOf(second), executor.Failed, "changed from 9.10.0 to 9.10.10")
}

// packedMirror has the null provider as an archive, which init must unpack.
func packedMirror(t *testing.T) string {
	const provider = "registry.terraform.io/hashicorp/null"
	found, err := filepath.Glob(filepath.Join(testtools.Root(), ".tools", "env", "plugins", provider, "*", "*"))
	if err != nil || len(found) == 0 {
		testtools.Missing(t, "the null provider")
	}
	version, platform := filepath.Base(filepath.Dir(found[0])), filepath.Base(found[0])
	binaries, err := filepath.Glob(filepath.Join(found[0], "terraform-provider-*"))
	must(t, err)
	mirror := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(mirror, provider), 0o700))
	file, err := os.Create(filepath.Join(mirror, provider, "terraform-provider-null_"+version+"_"+platform+".zip"))
	must(t, err)
	defer file.Close()
	archive := zip.NewWriter(file)
	header := &zip.FileHeader{Name: filepath.Base(binaries[0]), Method: zip.Store}
	header.SetMode(0o755)
	entry, err := archive.CreateHeader(header)
	must(t, err)
	_, err = entry.Write([]byte(read(t, binaries[0])))
	must(t, err)
	must(t, archive.Close())
	return mirror
}

func TestSharedPluginCacheIsNeverRewritten(t *testing.T) {
	t.Parallel()
	cache, cliConfig := t.TempDir(), filepath.Join(t.TempDir(), "terraformrc")
	must(t, os.WriteFile(cliConfig, fmt.Appendf(nil,
		"plugin_cache_dir = %q\nprovider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", cache, packedMirror(t)), 0o600))
	f := newFixture(t, files{"app/main.tf": `resource "null_resource" "a" {}`}, withEnv("TF_CLI_CONFIG_FILE="+cliConfig))
	one, two := f.spec(), f.spec()
	runOne, runTwo := f.start(one), f.start(two)
	f.check(one, <-runOne, executor.Succeeded)
	f.check(two, <-runTwo, executor.Succeeded)
	cached, err := filepath.Glob(filepath.Join(cache, "*", "*", "*", "*", "*", "*"))
	if err != nil || len(cached) != 1 {
		t.Fatalf("the cache holds %q: %v", cached, err)
	}
	before, err := os.Stat(cached[0])
	must(t, err)

	// Without a lock file, Terraform installs over whatever its cache has.
	f.succeed(f.spec(inspection))
	f.commit(files{"app/.terraform.lock.hcl": read(t, f.data("runs", one.ID, "work", "repo", "app", ".terraform.lock.hcl"))})
	locked := f.spec(inspection)
	f.succeed(locked)
	contains(t, f.log(locked), "from the shared cache")
	f.succeed(f.applyOf(one))
	after, err := os.Stat(cached[0])
	must(t, err)
	equal(t, "the entry's time", after.ModTime(), before.ModTime())
}
