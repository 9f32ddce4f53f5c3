package demo

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/hashicorp/hc-install/releases"

	"github.com/sluice/sluice/internal/testtools"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// signedMirror serves a release that runs the installed Terraform.
func signedMirror(t *testing.T) releases.ExactVersion {
	var archive, signature, key bytes.Buffer
	zipper := zip.NewWriter(&archive)
	entry, err := zipper.Create("terraform")
	must(t, err)
	_, err = fmt.Fprintf(entry, "#!/bin/sh\nexec %q \"$@\"\n", testtools.Program(t, "terraform"))
	must(t, err)
	must(t, zipper.Close())

	signer, err := openpgp.NewEntity("mirror", "", "mirror@example.test", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	must(t, err)
	sums := fmt.Sprintf("%x  terraform.zip\n", sha256.Sum256(archive.Bytes()))
	must(t, openpgp.DetachSign(&signature, signer, strings.NewReader(sums), nil))
	armored, err := armor.Encode(&key, openpgp.PublicKeyType, nil)
	must(t, err)
	must(t, signer.Serialize(armored))
	must(t, armored.Close())

	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "index.json":
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"name": "terraform", "version": %q, "shasums": "sums", "shasums_signature": "terraform_SHA256SUMS.sig",
				"builds": [{"os": %q, "arch": %q, "filename": "terraform.zip", "url": "http://%s/terraform.zip"}]}`,
				fetchedTerraform, runtime.GOOS, runtime.GOARCH, r.Host)
		case "sums":
			_, _ = io.WriteString(w, sums)
		case "terraform_SHA256SUMS.sig":
			_, _ = w.Write(signature.Bytes())
		default:
			w.Header().Set("Content-Type", "application/zip")
			w.Header().Set("Content-Length", strconv.Itoa(archive.Len()))
			_, _ = w.Write(archive.Bytes())
		}
	}))
	t.Cleanup(mirror.Close)
	return releases.ExactVersion{ApiBaseURL: mirror.URL, ArmoredPublicKey: key.String()}
}

func TestDownloadIsVerified(t *testing.T) {
	source := signedMirror(t)
	dir, err := download(t.Context(), source, t.TempDir())
	must(t, err)
	_, err = os.Stat(filepath.Join(dir, "terraform"))
	must(t, err)

	source.ArmoredPublicKey = ""
	if _, err := download(t.Context(), source, t.TempDir()); err == nil || !strings.Contains(err.Error(), "signature") {
		t.Errorf("a release that HashiCorp did not sign gave %v", err)
	}
}
