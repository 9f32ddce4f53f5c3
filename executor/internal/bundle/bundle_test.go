package bundle

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var inPlace = Placement{Name: func(name string) (string, error) { return name, nil }, Link: func(target string) string { return target }}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", "umask 022;"+script)
	cmd.Dir = dir
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
}

func contents(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		info, statErr := os.Lstat(path)
		must(t, errors.Join(err, statErr))
		text, _ := os.ReadFile(path)
		target, _ := os.Readlink(path)
		found[strings.TrimPrefix(path, dir)] = info.Mode().String() + " " + target + string(text)
		return nil
	}))
	return found
}

func unpack(t *testing.T, file, work string) error {
	archive, _, err := Open[string](file)
	if err != nil {
		return err
	}
	defer archive.Close()
	return archive.Extract(t.Context(), work, inPlace)
}

func TestOnlyChangesAreCarriedAndAllOfThem(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, `
mkdir -p a/repo/gone a/repo/kept a/repo/to-file; cd a/repo
for f in kept/same edited run gone/x to-file/x to-dir; do echo one >$f; done
ln -s edited same-link; ln -s edited moved-link
cd ../..; cp -RP a b; cp -RP a/repo pristine
cd a; echo plan >plan; cd repo
echo two >edited; chmod +x run; rm -r gone to-file to-dir moved-link
echo file >to-file; mkdir -p to-dir/empty; ln -s run moved-link; head -c 70000 /dev/zero >large`)
	from, file := filepath.Join(dir, "a"), filepath.Join(dir, "bundle")
	entries, err := Survey{
		Work: from, Checkout: "repo", Pristine: filepath.Join(dir, "pristine"),
		Omit: func(string) bool { return false }, Relink: func(string) (string, error) { return "", nil },
	}.Changes(t.Context())
	must(t, err)
	for _, entry := range entries {
		if strings.Contains(entry.Name, "same") {
			t.Errorf("%s is carried, but has not changed", entry.Name)
		}
	}
	must(t, Write(t.Context(), file, "note", from, entries))
	must(t, unpack(t, file, filepath.Join(dir, "b")))
	if diff := cmp.Diff(contents(t, from), contents(t, filepath.Join(dir, "b"))); diff != "" {
		t.Error(diff)
	}

	whole, err := os.Stat(file)
	must(t, errors.Join(err, os.Truncate(file, whole.Size()-4)))
	if unpack(t, file, filepath.Join(dir, "b")) == nil {
		t.Error("a bundle that is cut short was taken")
	}
}

func TestNoEntryGetsOut(t *testing.T) {
	link := func(name, target string) tar.Header {
		return tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
	}
	dir := t.TempDir()
	shell(t, dir, "mkdir -p outside work/repo work/own; echo mine | tee outside/file >work/own/file")
	outside, work := filepath.Join(dir, "outside"), filepath.Join(dir, "work")
	before := []map[string]string{contents(t, outside), contents(t, work+"/own")}
	for name, c := range map[string]struct {
		headers []tar.Header
		refusal string
	}{
		"climbing name":    {[]tar.Header{{Name: "repo/../../outside/file"}}, "leads outside"},
		"absolute name":    {[]tar.Header{{Name: outside + "/file"}}, "leads outside"},
		"absolute link":    {[]tar.Header{link("repo/a", outside), {Name: "repo/a/file"}}, "escapes"},
		"link to own file": {[]tar.Header{link("repo/b", "../own"), {Name: "repo/b/file"}}, "escapes"},
		"deletion by link": {[]tar.Header{link("repo/c", outside), {Name: "repo/c/file", PAXRecords: map[string]string{goneRecord: "1"}}}, "escapes"},
		"link at the top":  {[]tar.Header{link("plan", outside+"/file")}, "is a link"},
		"hard link":        {[]tar.Header{{Name: "repo/d", Linkname: outside + "/file", Typeflag: tar.TypeLink}}, "neither a file"},
		"huge file":        {[]tar.Header{{Name: "repo/e", Size: maxBytes}}, "1 GiB"},
	} {
		file, err := os.Create(filepath.Join(dir, "bundle"))
		must(t, err)
		zipped := gzip.NewWriter(file)
		archive := tar.NewWriter(zipped)
		must(t, archive.WriteHeader(&tar.Header{Name: noteName, Size: 2}))
		_, err = archive.Write([]byte(`""`))
		for _, header := range c.headers {
			must(t, archive.WriteHeader(&header))
		}
		must(t, errors.Join(err, zipped.Close(), file.Close()))

		if err := unpack(t, file.Name(), work); err == nil || !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
		if diff := cmp.Diff(before, []map[string]string{contents(t, outside), contents(t, work+"/own")}); diff != "" {
			t.Fatalf("%s: %s", name, diff)
		}
	}
}

func TestTextIsFoundAcrossReads(t *testing.T) {
	file, text := filepath.Join(t.TempDir(), "file"), "runs/1/work"
	for at := chunk - 2; at < chunk+len(text)+2; at++ {
		must(t, os.WriteFile(file, []byte(strings.Repeat(" ", at)+text), 0o600))
		if found, err := Holds(file, text); !found || err != nil {
			t.Errorf("at %d: %v, %v", at, found, err)
		}
	}
	if found, _ := Holds(file, "runs/2/work"); found {
		t.Error("found what is not there")
	}
}
