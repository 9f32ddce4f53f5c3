package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sluice/sluice/internal/backup"
	"github.com/sluice/sluice/internal/datadir"
)

func TestOnlyAWholeBackupReplacesTheFile(t *testing.T) {
	archive := func(name string) []byte {
		var out bytes.Buffer
		w := backup.NewWriter(&out, time.Now())
		if w.Add(name, []byte("records")) != nil || w.Add("states/a/b/c/terraform.tfstate", []byte("{}")) != nil || w.Finish(nil) != nil {
			t.Fatal("cannot write a backup")
		}
		return out.Bytes()
	}
	whole, path := archive(datadir.Database), fileWith(t, "yesterday's")
	save := func(body []byte) (kept string, err error) {
		_, err = saveBackup(path, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil })
		if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
			t.Fatalf("the directory holds %v", entries)
		}
		text, _ := os.ReadFile(path)
		return string(text), err
	}
	wrongSum := bytes.Clone(whole)
	wrongSum[len(whole)-5]++
	bad := [][]byte{[]byte("<html>Sign in</html>"), archive("other.db"), wrongSum}
	for length := range whole {
		bad = append(bad, whole[:length])
	}
	for _, body := range bad {
		if kept, err := save(body); kept != "yesterday's" || err == nil || !strings.Contains(err.Error(), "not whole") {
			t.Fatalf("%d of %d bytes gave %v", len(body), len(whole), err)
		}
	}
	if kept, err := save(whole); err != nil || kept != string(whole) {
		t.Errorf("a whole backup gave %v", err)
	}
}

func TestANewerBackupIsNotTakenForWhole(t *testing.T) {
	const manifest = `{"format": 2, "files": "of another form"}`
	var later bytes.Buffer
	zip := gzip.NewWriter(&later)
	archive := tar.NewWriter(zip)
	if err := errors.Join(archive.AddFS(fstest.MapFS{"backup.json": {Data: []byte(manifest)}}), archive.Close(), zip.Close()); err != nil {
		t.Fatal(err)
	}
	path := fileWith(t, "yesterday's")
	_, err := saveBackup(path, func() (io.ReadCloser, error) { return io.NopCloser(&later), nil })
	if kept, _ := os.ReadFile(path); string(kept) != "yesterday's" || err == nil || !strings.Contains(err.Error(), "format 2, which is newer") {
		t.Errorf("got %v, and the file holds %q", err, kept)
	}
}

func TestRetentionTakesDays(t *testing.T) {
	for want, args := range map[time.Duration][]string{
		90 * day: nil, 30 * day: {"--retention", "30d"}, 36 * time.Hour: {"--retention", "36h"},
		7 * day: {"--config", fileWith(t, "retention: 7d\n")}, 0: {"--config", fileWith(t, "retention: 0\n")},
	} {
		if o, err := loadOptions(nil, args...); err != nil || time.Duration(o.Retention) != want {
			t.Errorf("%q: got %v, want %s", args, err, want)
		}
	}
	for _, args := range [][]string{{"--retention", "30"}, {"--retention", "-1h"}, {"--retention", "999999d"}, {"--config", fileWith(t, "retention: 30\n")}} {
		if _, err := loadOptions(nil, args...); err == nil || !strings.Contains(err.Error(), "such as 30d") {
			t.Errorf("%q: got %v", args, err)
		}
	}
}
