package executor_test

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/testing/testtools"
)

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

const nullResource = `resource "null_resource" "a" {}`

func withMirror(t *testing.T, mirror string) func(*executor.Config) {
	cliConfig := filepath.Join(t.TempDir(), "terraformrc")
	must(t, os.WriteFile(cliConfig, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror), 0o600))
	return withEnv("TF_CLI_CONFIG_FILE=" + cliConfig)
}

func withoutRelay(c *executor.Config) { c.NoRelay = true }

func only(t *testing.T, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) != 1 {
		t.Fatalf("%s matches %q: %v", pattern, found, err)
	}
	return found[0]
}

func (f *fixture) storedProvider() string {
	f.t.Helper()
	return only(f.t, f.data("providers", "*", "*", "*", "*", "*", "package", "terraform-provider-*"))
}

func lockWith(hashes ...string) string {
	return fmt.Sprintf("provider \"registry.terraform.io/hashicorp/null\" {\n  version = \"3.3.0\"\n  hashes = [\"%s\"]\n}\n", strings.Join(hashes, `", "`))
}

const (
	lockFile    = "app/.terraform.lock.hcl"
	foreignHash = "h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
)

func TestAProviderIsStoredOnceAndNeverRewritten(t *testing.T) {
	t.Parallel()
	busy := newGate(t)
	f := newFixture(t, files{"app/main.tf": fmt.Sprintf(`resource "null_resource" "a" {
  provisioner "local-exec" { command = %q }
}`, busy.script())}, withMirror(t, packedMirror(t)), withoutRelay, func(c *executor.Config) { c.Parallel = 8 })
	apply := f.planned()
	before, err := os.Stat(f.storedProvider())
	must(t, err)
	applying := f.start(apply)
	busy.await(applying)

	// Each has requirements of its own, and so installs the provider that is running.
	var specs []runspec.Spec
	var runs []<-chan runspec.Result
	for n := range 3 {
		dir := fmt.Sprint("other", n)
		f.commit(files{dir + "/main.tf": nullResource + fmt.Sprintf("\nterraform {\n required_providers { null = { version = \">= %d\" } }\n}", n)})
		specs = append(specs, f.spec(func(s *runspec.Spec) { s.Stack.Dir, s.State = dir, "other" }))
		runs = append(runs, f.start(specs[n]))
	}
	for n, run := range runs {
		f.check(specs[n], <-run, runspec.Succeeded)
	}
	busy.open()
	f.check(apply, <-applying, runspec.Succeeded)
	after, err := os.Stat(f.storedProvider())
	must(t, err)
	if !os.SameFile(before, after) || !after.ModTime().Equal(before.ModTime()) || after.Mode().Perm()&0o222 != 0 {
		t.Errorf("the stored provider was replaced, or is writable: %v", after.Mode())
	}
}

func TestLockFilesOfAnotherPlatform(t *testing.T) {
	t.Parallel()
	mirror := packedMirror(t)
	archive := only(t, filepath.Join(mirror, "*", "*", "*", "*.zip"))
	archiveHash := fmt.Sprintf("zh:%x", sha256.Sum256([]byte(read(t, archive))))
	f := newFixture(t, files{"app/main.tf": nullResource, lockFile: lockWith(foreignHash, archiveHash)}, withMirror(t, mirror))
	f.succeed(f.spec())

	// The store alone must do for another lock file with the same archive's hash.
	whole := read(t, archive)
	must(t, os.WriteFile(archive, []byte("gone"), 0o600))
	f.commit(files{lockFile: "# another\n" + lockWith(foreignHash, archiveHash)})
	f.succeed(f.spec())

	must(t, os.WriteFile(archive, []byte(whole), 0o600))
	for _, lock := range []string{lockWith(foreignHash), lockWith("zh:" + strings.Repeat("0", 64))} {
		f.commit(files{lockFile: lock})
		f.expect(f.spec(), runspec.Failed, "matches no checksum", "providers lock -platform="+runtime.GOOS+"_"+runtime.GOARCH)
	}
}

func TestABrokenDownloadOrADamagedPackageHealsByItself(t *testing.T) {
	t.Parallel()
	mirror := packedMirror(t)
	archive := only(t, filepath.Join(mirror, "*", "*", "*", "*.zip"))
	whole := read(t, archive)
	must(t, os.WriteFile(archive, []byte(whole[:len(whole)/2]), 0o600))
	f := newFixture(t, files{"app/main.tf": nullResource}, withMirror(t, mirror))
	contains(t, f.expect(f.spec(), runspec.Failed, "init failed").Error, "hashicorp/null")
	equal(t, "a store after a failed download", anyAt(f.data("providers", "*")), false)

	must(t, os.WriteFile(archive, []byte(whole), 0o600))
	apply := f.planned()
	must(t, os.Chmod(f.storedProvider(), 0o700))
	must(t, os.Truncate(f.storedProvider(), 100))
	f.expect(apply, runspec.Failed, "damaged or gone; plan again")
	f.succeed(f.planned())
}

func TestAStacksOwnProvidersStayOutOfTheStore(t *testing.T) {
	t.Parallel()
	for reason, own := range map[string]struct{ dir, variable string }{
		"the stack brings providers of its own": {"terraform.d/plugins", "A=b"},
		"providers come from -plugin-dir":       {"plugins", "TF_CLI_ARGS_init=-plugin-dir=./plugins"},
	} {
		mirror := "-> " + filepath.Join(testtools.Root(), ".tools", "env", "plugins")
		f := newFixture(t, files{"app/main.tf": nullResource, "app/" + own.dir: mirror}, withEnv(own.variable))
		plan := f.spec()
		f.succeed(plan)
		contains(t, f.log(plan), "not using the provider relay: "+reason)
		equal(t, "a store", anyAt(f.data("providers", "*")), false)
	}
}

func TestEvictionSparesWhatAPlanStillNeeds(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": nullResource}, func(c *executor.Config) { c.CacheLimit = 1 })
	apply := f.planned()
	provider := f.storedProvider()
	must(t, f.Discard(t.Context(), f.planned().PlanID))
	f.succeed(apply)
	must(t, f.Discard(t.Context(), apply.PlanID))
	equal(t, "the provider, once nothing uses it", exists(provider), false)
	f.succeed(f.spec())
}
