package executor_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// stateServer stores states for the http backend and, under /bucket, for the s3 backend.
type stateServer struct {
	*httptest.Server
	mu                   sync.Mutex
	states               map[string]string
	locks                int
	locked, refuseWrites bool
}

func newStateServer(t *testing.T) *stateServer {
	s := &stateServer{states: map[string]string{}}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *stateServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	state, stored := s.states[r.URL.Path]
	switch {
	case r.Method == "LOCK" && s.locked:
		w.WriteHeader(http.StatusLocked)
		fmt.Fprint(w, `{"ID":"somebody-else"}`)
	case r.Method == "LOCK":
		s.locked = true
		s.locks++
	case r.Method == "UNLOCK":
		s.locked = false
	case r.Method == http.MethodPost || r.Method == http.MethodPut:
		if s.refuseWrites {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		s.states[r.URL.Path] = string(body)
	case r.URL.Query().Has("list-type"):
		fmt.Fprint(w, "<ListBucketResult>")
		for path := range s.states {
			if key := strings.TrimPrefix(path, "/bucket/"); strings.HasPrefix(key, r.URL.Query().Get("prefix")) {
				fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", key)
			}
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case stored:
		w.Header().Set("Content-Length", fmt.Sprint(len(state)))
		fmt.Fprint(w, state)
	default:
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, "<Error><Code>NoSuchKey</Code></Error>")
	}
}

func (s *stateServer) with(use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use()
}

func (s *stateServer) state(path string) (state string) {
	s.with(func() { state = s.states[path] })
	return state
}

func (s *stateServer) host() string { return s.Listener.Addr().String() }

func (s *stateServer) httpBackend() string {
	return fmt.Sprintf(`terraform {
  backend "http" {
    address        = "%[1]s/app"
    lock_address   = "%[1]s/app"
    unlock_address = "%[1]s/app"
  }
}
`, s.URL)
}

func (s *stateServer) s3Backend() string {
	return fmt.Sprintf(`terraform {
  backend "s3" {
    bucket     = "bucket"
    region     = "eu-west-1"
    endpoints  = { s3 = %q }
    access_key = "test-access"
    secret_key = "test-secret"

    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
    skip_s3_checksum            = true
  }
}
`, s.URL)
}

// newCloudServer has the workspaces "local" and "remote", named for where they
// execute, and no states. It returns its host, and the variable that trusts it.
func newCloudServer(t *testing.T) (host, trust string) {
	mux := http.NewServeMux()
	reply := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("TFP-API-Version", "2.6")
			fmt.Fprint(w, body)
		})
	}
	reply("GET /.well-known/terraform.json", `{"tfe.v2":"/api/v2/","tfe.v2.1":"/api/v2/"}`)
	reply("GET /api/v2/ping", "")
	reply("GET /api/v2/organizations/acme/entitlement-set", `{"data":{"id":"org-1","type":"entitlement-sets","attributes":{"operations":true}}}`)
	for _, mode := range []string{"local", "remote"} {
		reply("GET /api/v2/organizations/acme/workspaces/"+mode, fmt.Sprintf(`{"data":{"id":"ws-1","type":"workspaces","attributes":{
			"name":%[1]q,"execution-mode":%[1]q,"operations":%t,"terraform-version":"latest","permissions":{"can-queue-run":true}}}}`, mode, mode == "remote"))
	}
	mux.HandleFunc("POST /", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a plan posted to %s", r.URL.Path) })
	mux.HandleFunc("GET /", http.NotFound)
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	certificate := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return server.Listener.Addr().String(), "SSL_CERT_FILE=" + certificate
}
