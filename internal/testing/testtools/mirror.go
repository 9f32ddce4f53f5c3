package testtools

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// EmptyMirror is the URL of a loopback mirror with no releases. It keeps a test
// that lacks an engine from asking the real release sites.
var EmptyMirror = sync.OnceValue(func() string { return httptest.NewServer(http.NotFoundHandler()).URL })

// MirrorEnviron has the sluice command download every tool from url.
func MirrorEnviron(url string) []string {
	return []string{"SLUICE_TERRAFORM_MIRROR=" + url, "SLUICE_TOFU_MIRROR=" + url, "SLUICE_TERRAGRUNT_MIRROR=" + url}
}

// Mirror serves signed releases of terraform, tofu and terragrunt on loopback.
type Mirror struct {
	URL string
	// Key is the armored public key that signs the releases.
	Key string
	// SignedAt dates the signatures of later releases. The key was valid only from 2020 to 2022.
	SignedAt time.Time

	t      testing.TB
	signer *openpgp.Entity

	mu        sync.Mutex
	files     map[string][]byte
	listed    map[string][]string
	requests  []string
	intercept func(w http.ResponseWriter, r *http.Request, content []byte)
	suffix    string
}

// NewMirror starts a mirror. Its key has expired, as the real ones do in time.
func NewMirror(t testing.TB) *Mirror {
	created := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	signer, err := openpgp.NewEntity("mirror", "", "mirror@example.test", &packet.Config{
		Algorithm: packet.PubKeyAlgoEdDSA, Time: func() time.Time { return created }, KeyLifetimeSecs: 2 * 365 * 24 * 3600,
	})
	must(t, err)
	var key strings.Builder
	armored, err := armor.Encode(&key, openpgp.PublicKeyType, nil)
	must(t, err)
	must(t, signer.Serialize(armored))
	must(t, armored.Close())

	m := &Mirror{Key: key.String() + "\n", SignedAt: created.AddDate(1, 0, 0), t: t, signer: signer, files: map[string][]byte{}, listed: map[string][]string{}}
	server := httptest.NewServer(http.HandlerFunc(m.serve))
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

func (m *Mirror) serve(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.requests = append(m.requests, r.URL.Path)
	content, found := m.files[r.URL.Path]
	intercept, suffix := m.intercept, m.suffix
	m.mu.Unlock()
	switch {
	case !found:
		http.NotFound(w, r)
	case intercept != nil && strings.HasSuffix(r.URL.Path, suffix):
		intercept(w, r, content)
	default:
		_, _ = w.Write(content)
	}
}

// Intercept has serve answer for the files whose names end in suffix. Nil ends that.
func (m *Mirror) Intercept(suffix string, serve func(w http.ResponseWriter, r *http.Request, content []byte)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.suffix, m.intercept = suffix, serve
}

// Requests counts the requests for files whose names end in suffix.
func (m *Mirror) Requests(suffix string) (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range m.requests {
		if strings.HasSuffix(name, suffix) {
			count++
		}
	}
	return count
}

// Publish adds a release.
func (m *Mirror) Publish(tool, version string, program []byte) {
	const platform = runtime.GOOS + "_" + runtime.GOARCH
	m.mu.Lock()
	defer m.mu.Unlock()
	list := func(entry string) string {
		m.listed[tool] = append(m.listed[tool], entry)
		return strings.Join(m.listed[tool], ",")
	}
	dir, prefix, signature := "/v"+version+"/", tool+"_"+version+"_", ".gpgsig"
	switch tool {
	case "terragrunt":
		m.files["/releases.json"] = fmt.Appendf(nil, "[%s]", list(fmt.Sprintf(`{"tag_name": "v%s"}`, version)))
		m.addArtifact(dir+"terragrunt_"+platform, dir+"SHA256SUMS", program)
		return
	case "tofu":
		m.files["/api.json"] = fmt.Appendf(nil, `{"versions": [%s]}`, list(fmt.Sprintf(`{"id": %q}`, version)))
	default:
		dir, signature = "/terraform/"+version+"/", ".sig"
		m.files["/terraform/index.json"] = fmt.Appendf(nil, `{"versions": {%s}}`,
			list(fmt.Sprintf(`%q: {"builds": [{"os": %q, "arch": %q}]}`, version, runtime.GOOS, runtime.GOARCH)))
	}
	sums := dir + prefix + "SHA256SUMS"
	m.addArtifact(dir+prefix+platform+".zip", sums, m.zipped(tool, program))
	m.files[sums+signature] = m.sign(m.files[sums])
}

func (m *Mirror) addArtifact(name, sums string, content []byte) {
	m.files[name], m.files[sums] = content, fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(content), path.Base(name))
}

func (m *Mirror) zipped(name string, content []byte) []byte {
	archive := bytes.NewBuffer(make([]byte, 0, len(content)+1024))
	zipper := zip.NewWriter(archive)
	entry, err := zipper.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
	must(m.t, err)
	_, err = entry.Write(content)
	must(m.t, err)
	must(m.t, zipper.Close())
	return archive.Bytes()
}

// sign builds the packet itself, since the library will not sign with an expired key.
func (m *Mirror) sign(content []byte) []byte {
	key := m.signer.PrivateKey
	signature := &packet.Signature{
		Version: key.Version, SigType: packet.SigTypeBinary, PubKeyAlgo: key.PubKeyAlgo, Hash: new(packet.Config).Hash(),
		CreationTime: m.SignedAt, IssuerKeyId: &key.KeyId,
	}
	hash, err := signature.PrepareSign(nil)
	must(m.t, err)
	hash.Write(content)
	must(m.t, signature.Sign(hash, key, nil))
	var signed bytes.Buffer
	must(m.t, signature.Serialize(&signed))
	return signed.Bytes()
}
