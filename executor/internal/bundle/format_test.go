package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestANewerBundleIsRefused(t *testing.T) {
	var content bytes.Buffer
	zipped := gzip.NewWriter(&content)
	archive := tar.NewWriter(zipped)
	must(t, archive.WriteHeader(&tar.Header{Name: "sluice-bundle-2.json"}))
	path := filepath.Join(t.TempDir(), "bundle")
	must(t, errors.Join(archive.Close(), zipped.Close(), os.WriteFile(path, content.Bytes(), 0o600)))
	if _, _, err := Open[struct{}](path); err == nil || !strings.Contains(err.Error(), "another version of Sluice") {
		t.Errorf("got %v", err)
	}
}
