package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/datadir"
	"github.com/sluice/sluice/internal/testtools"
)

var keepDataDir = flag.Bool("keep-data-dir", false, "put the data directory that this format's scenario leaves in testdata")

// Without the flag this only shows that the scenario still works, for the day that the format rises.
func TestWriteThisFormatsDataDirectory(t *testing.T) {
	onOneForge(t, func(t *team) {
		t.sluice.program, t.options.Name = plainBinary, "infra"
		t.begin(files{
			"sluice.yaml": "defaults: {local_state: true}\nstacks: [{dir: app, one_shot: {resources: [terraform_data.migrate]}}]\n",
			"app/main.tf": resource("one"), "cut/main.tf": resource("one"),
		})
		holder := t.open(files{"app/main.tf": resource("two") + `resource "terraform_data" "migrate" {}`})
		holder.awaitPlan()
		holder.say(author, "plan --jobs", "**Planned**")
		holder.approve(reviewer)
		holder.say(author, "apply", applied)
		t.open(files{"app/main.tf": resource("three")}).awaitComment(holder.ref(), `"two" -> "three"`)

		gate := t.newGate()
		cut := t.openApproved(files{"cut/gate.tf": strings.Replace(gate.code(), "provisioner", "depends_on = [random_pet.before, terraform_data.main]\nprovisioner", 1) + `
			resource "random_pet" "before" {}
			resource "random_pet" "after" { depends_on = [terraform_data.gate] }`})
		cut.comment(author, "apply")
		gate.awaitApply()
		until(t.T, func() string {
			if log := cut.log(); !strings.Contains(log, "Executing:") {
				return "the provisioner in the log:\n" + log
			}
			return ""
		})
		t.sluice.stop(syscall.SIGKILL)
		terraform := printed(t.T, "cat", gate.path+".pid")
		for _, pid := range []string{printed(t.T, "ps", "-o", "ppid=", "-p", strings.TrimSpace(terraform)), terraform} {
			id, err := strconv.Atoi(strings.TrimSpace(pid))
			must(t.T, err)
			_ = syscall.Kill(id, syscall.SIGKILL) // On Linux Terraform may already have gone with its supervisor.
		}
		if *keepDataDir {
			t.keepDirectory(keptDirectory(datadir.Format))
		}
		t.sluice.start()
		cut.awaitReply("Was interrupted")
	})
}

// lasting leaves out what can be made again, and what points at this machine's files and processes.
func lasting(name, link string) bool {
	top, _, _ := strings.Cut(name, "/")
	return slices.Contains([]string{datadir.FormatFile, datadir.Database, "runs", "states", "backups"}, top) &&
		!slices.Contains([]string{"work", "tree", "supervisor.json", "result.room"}, filepath.Base(name)) && !filepath.IsAbs(link)
}

func archiveLasting(t *testing.T, dir fs.FS) (plain bytes.Buffer) {
	archive := tar.NewWriter(&plain)
	must(t, fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		link, _ := fs.ReadLink(dir, name) // Most are no links.
		switch {
		case err != nil || name == ".":
			return err
		case !lasting(name, link) && entry.IsDir():
			return fs.SkipDir
		case !lasting(name, link):
			return nil
		}
		info, err := entry.Info()
		must(t, err)
		header, err := tar.FileInfoHeader(info, link)
		must(t, err)
		header.Name = name
		must(t, archive.WriteHeader(header))
		if info.Mode().IsRegular() {
			content, readErr := fs.ReadFile(dir, name)
			must(t, readErr)
			_, err = archive.Write(content)
		}
		return err
	}))
	must(t, archive.Close())
	return plain
}

func (t *team) keepDirectory(path string) {
	plain := archiveLasting(t.T, os.DirFS(t.sluice.dataDir))
	host, _ := os.Hostname()
	account := t.sluice.account
	for _, private := range []string{testtools.Root(), os.Getenv("HOME") + "/", "@" + host, account.Token, account.WebhookSecret, apiToken} {
		if private != "@sluice" && bytes.Contains(plain.Bytes(), []byte(private)) {
			t.Fatalf("the directory holds %q; see docs/compatibility.md", private)
		}
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%s exists, and what a release has written must stay as it is", path)
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err := plain.WriteTo(zip)
	must(t.T, errors.Join(err, zip.Close(), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, packed.Bytes(), 0o644)))
}
