package install

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/internal/testing/testtools"
)

// TestMain lets the test binary be another process that installs versions of Terraform.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "install" {
		os.Exit(m.Run())
	}
	var runs errgroup.Group
	for _, wanted := range os.Args[5:] {
		runs.Go(func() error {
			_, err := provide(context.Background(), installerFor(os.Args[2], os.Args[3], os.Args[4]), Terraform, wanted)
			return err
		})
	}
	if err := runs.Wait(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func installerFor(dataDir, mirror, keys string) Installer {
	return Installer{
		Cache: cache.For(dataDir, filepath.Join(dataDir, "work")), Printf: func(string, ...any) {},
		Sources: Sources{TerraformMirror: mirror, TofuMirror: mirror, TerragruntMirror: mirror, Keys: []string{keys}},
	}
}

// provide returns what the chosen program says of its version.
func provide(ctx context.Context, i Installer, tool Tool, wanted string, constraints ...string) (string, error) {
	need, err := i.Require(ctx, tool, wanted, constraints)
	if err != nil {
		return "", err
	}
	path, _, err := i.Provide(ctx, need)
	if err != nil {
		return "", err
	}
	have, err := VersionOf(ctx, tool, path, "")
	if err != nil {
		return "", err
	}
	return have.String(), nil
}

func program(tool Tool, version string) []byte {
	name := map[Tool]string{Terraform: "Terraform", Tofu: "OpenTofu", Terragrunt: "terragrunt version"}[tool]
	return fmt.Appendf(nil, "#!/bin/sh\necho '%s v%s'\n", name, version)
}

type fixture struct {
	*testtools.Mirror
	t         *testing.T
	dataDir   string
	installer Installer
}

func newFixture(t *testing.T, tool Tool, versions ...string) *fixture {
	t.Parallel()
	f := &fixture{Mirror: testtools.NewMirror(t), t: t, dataDir: t.TempDir()}
	f.installer = installerFor(f.dataDir, strings.Replace(f.URL, "//", "//the-user:the-password@", 1), f.Key)
	for _, version := range versions {
		f.Publish(string(tool), version, program(tool, version))
	}
	return f
}

func (f *fixture) gives(want string, tool Tool, wanted string, constraints ...string) {
	f.t.Helper()
	if got, err := provide(f.t.Context(), f.installer, tool, wanted, constraints...); got != want {
		f.t.Errorf("%s %q %q gave %q, %v; want %s", tool, wanted, constraints, got, err, want)
	}
}

func (f *fixture) refuses(want string, tool Tool, wanted string, constraints ...string) {
	f.t.Helper()
	_, err := provide(f.t.Context(), f.installer, tool, wanted, constraints...)
	if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "the-user") || strings.Contains(text, "the-password") {
		f.t.Errorf("%s %q %q gave %v; want %q, and no credentials", tool, wanted, constraints, err, want)
	}
}

func (f *fixture) requested(suffix string, want int) {
	f.t.Helper()
	if got := f.Requests(suffix); got != want {
		f.t.Errorf("%d requests for *%s, want %d", got, suffix, want)
	}
}

func (f *fixture) holdsNothing() {
	f.t.Helper()
	for _, dir := range []string{"engines", "cache/staging"} {
		_ = filepath.WalkDir(filepath.Join(f.dataDir, dir), func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && !entry.IsDir() {
				f.t.Errorf("%s was left behind", path)
			}
			return nil
		})
	}
}

func (f *fixture) process(versions ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.t.Context(), os.Args[0], append([]string{"install", f.dataDir, f.URL, f.Key}, versions...)...)
	cmd.Env, cmd.Stderr = []string{"GORACE=atexit_sleep_ms=0"}, os.Stderr
	must(f.t, cmd.Start())
	return cmd
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sendHalf(w http.ResponseWriter, _ *http.Request, content []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content[:len(content)/2])
	_ = http.NewResponseController(w).Flush()
}

func sendAltered(w http.ResponseWriter, _ *http.Request, content []byte) {
	_, _ = fmt.Fprintf(w, "%s\n", content)
}

func TestFortyRunsInTwoProcessesDownloadTwentyVersionsOnce(t *testing.T) {
	var versions []string
	for minor := range 20 {
		versions = append(versions, fmt.Sprintf("1.%d.0", minor))
	}
	f := newFixture(t, Terraform, versions...)
	first, second := f.process(versions...), f.process(versions...)
	must(t, first.Wait())
	must(t, second.Wait())
	f.requested(".zip", 20)
}

func TestRunsShareOneListAndOneDownload(t *testing.T) {
	f := newFixture(t, Terraform, "1.1.0", "1.2.0")
	must(t, f.process(strings.Fields(strings.Repeat("latest ", 10))...).Wait())
	f.requested("index.json", 1)
	f.requested(".zip", 1)

	f.Publish("terraform", "1.3.0", program(Terraform, "1.3.0"))
	f.gives("1.2.0", Terraform, "latest")
	lists, _ := filepath.Glob(filepath.Join(f.dataDir, "cache", "releases", "*"))
	must(t, os.Chtimes(lists[0], time.Time{}, time.Now().Add(-2*listLifetime)))
	f.gives("1.3.0", Terraform, "latest")
}

func TestChoiceOfVersion(t *testing.T) {
	for _, tool := range []Tool{Terraform, Tofu, Terragrunt} {
		t.Run(string(tool), func(t *testing.T) {
			f := newFixture(t, tool, "1.7.0", "1.7.2", "1.7.10", "1.8.0", "1.8.1", "1.9.0-rc1")
			f.gives("1.7.0", tool, "min-required", "~> 1.7")
			f.requested(".json", 0)
			f.gives("1.7.0", tool, "", "~> 1.7.0")
			f.gives("1.7.0", tool, "1.7")
			f.requested("SHA256SUMS", 1)
			f.gives("1.7.10", tool, "", "> 1.7.0", "< 1.8")
			f.gives("1.7.2", tool, "min-required", "> 1.7.0, <= 1.8.0")
			f.gives("1.8.0", tool, "latest-allowed", "<= 1.8.0")
			f.gives("1.7.10", tool, `latest:^1\.7`)
			f.gives("1.9.0-rc1", tool, "1.9.0-rc1", ">= 1.9")
			f.gives("1.8.1", tool, "latest")
			f.gives("1.8.1", tool, "")
			f.refuses("no release of "+string(tool)+" matches >= 1.9", tool, "", ">= 1.9")
			f.refuses("matches latest:^2", tool, "latest:^2")
			f.refuses("1.8.1, but the version must be < 1.8", tool, "latest", "< 1.8")
			f.refuses("requires no version", tool, "min-required")
			f.refuses("cannot install "+string(tool)+" 1.7.5: the mirror has no", tool, "1.7.5")
			f.requested(".json", 1)
		})
	}
}

func TestABadDownloadLeavesNothingAndTheNextWorks(t *testing.T) {
	hangUp := func(http.ResponseWriter, *http.Request, []byte) { panic(http.ErrAbortHandler) }
	forbid := func(w http.ResponseWriter, _ *http.Request, _ []byte) { w.WriteHeader(http.StatusForbidden) }
	for want, c := range map[string]struct {
		tool   Tool
		suffix string
		serve  func(http.ResponseWriter, *http.Request, []byte)
	}{
		"signature of terraform_1.8.0_SHA256SUMS is not valid": {Terraform, "SUMS", sendAltered},
		"signature of tofu_1.8.0_SHA256SUMS is not valid":      {Tofu, "SUMS", sendAltered},
		"the checksum of tofu_":                                {Tofu, ".zip", sendAltered},
		"the checksum of terragrunt_":                          {Terragrunt, "64", sendAltered},
		"was cut short":                                        {Terraform, ".zip", sendHalf},
		"the mirror answered 403":                              {Terraform, ".sig", forbid},
		"the mirror cannot be reached":                         {Terraform, "SUMS", hangUp},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, c.tool, "1.8.0")
			f.Intercept(c.suffix, c.serve)
			f.refuses(want, c.tool, "1.8.0")
			f.holdsNothing()
			f.Intercept("", nil)
			f.gives("1.8.0", c.tool, "1.8.0")
		})
	}
}

func TestAReleaseMustRunAndBeItsVersion(t *testing.T) {
	f := newFixture(t, Terraform)
	f.Publish("terraform", "1.8.0", program(Terraform, "1.7.0"))
	f.Publish("terraform", "1.9.0", []byte("no program"))
	f.refuses("holds version 1.7.0", Terraform, "1.8.0")
	f.refuses("does not run", Terraform, "1.9.0")
	f.Publish("terraform", "1.10.0", []byte("#!/bin/sh\necho 'a library is missing' >&2; exit 3\n"))
	f.refuses("does not run: exit status 3: a library is missing", Terraform, "1.10.0")
	f.holdsNothing()
}

func TestSigningKeys(t *testing.T) {
	f := newFixture(t, Terraform, "1.8.0")
	other := testtools.NewMirror(t).Key
	f.installer.Sources.Keys = []string{other}
	f.refuses("no trusted key made it", Terraform, "1.8.0")

	// The mirror's key has expired since it signed.
	f.installer.Sources.Keys = []string{other + f.Key}
	f.gives("1.8.0", Terraform, "1.8.0")
	f.SignedAt = f.SignedAt.AddDate(2, 0, 0)
	f.Publish("terraform", "1.9.0", program(Terraform, "1.9.0"))
	f.refuses("key expired", Terraform, "1.9.0")

	f.installer.Sources.Keys = nil
	f.gives("1.8.0", Terraform, "1.8.0")
	for tool, want := range map[Tool]string{Terraform: "34365D9472D7468F", Tofu: "0C0AF313E5FD9F80"} {
		if keys, err := (Sources{}).keysFor(tool); err != nil || keys[0].PrimaryKey.KeyIdString() != want {
			t.Errorf("the built-in key of %s is not %s: %v", tool, want, err)
		}
	}
}

func TestAnInstallThatHangsAndIsKilledHoldsUpNobody(t *testing.T) {
	f := newFixture(t, Terraform, "1.7.0", "1.8.0")
	f.gives("1.7.0", Terraform, "1.7.0")
	halfway := make(chan struct{})
	f.Intercept(".zip", func(w http.ResponseWriter, r *http.Request, content []byte) {
		sendHalf(w, r, content)
		close(halfway)
		<-r.Context().Done()
	})
	hanging := f.process("1.8.0")
	<-halfway
	before := f.Requests("")
	f.gives("1.7.0", Terraform, "", ">= 1.0")
	f.requested("", before)

	must(t, hanging.Process.Kill())
	_ = hanging.Wait()
	must(t, os.RemoveAll(filepath.Join(f.dataDir, "engines", "terraform", "1.7.0")))
	f.holdsNothing()
	f.Intercept("", nil)
	f.gives("1.8.0", Terraform, "1.8.0")
}

func TestADamagedInstallIsReplaced(t *testing.T) {
	f := newFixture(t, Tofu, "1.8.0")
	f.gives("1.8.0", Tofu, "")
	must(t, os.Truncate(filepath.Join(f.dataDir, "engines", "tofu", "1.8.0", "tofu"), 3))
	f.gives("1.8.0", Tofu, "")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAFullDiskIsNotBlamedOnTheNetwork(t *testing.T) {
	f := newFixture(t, Tofu, "1.8.0")
	address, err := url.Parse(f.URL + "/api.json")
	must(t, err)
	err = cache.Explain(site{}.fetch(t.Context(), address, fullDisk{}, maxProgram))
	if !strings.HasPrefix(fmt.Sprint(err), "the disk of the data directory is full") {
		t.Errorf("got %v", err)
	}
}

func TestBadSourcesAreRefusedWithoutQuotingThem(t *testing.T) {
	must(t, Sources{}.Validate())
	for _, bad := range []Sources{
		{TerraformMirror: "hunter2.example.test"}, {TofuMirror: "https://me:hunter2%@example.test"}, {TerragruntMirror: "ftp://hunter2@example.test"},
		{Keys: []string{"hunter2"}}, {Keys: []string{hashicorpKey[:500]}},
	} {
		if err := bad.Validate(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
}
