package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTheAdminTokenIsMadeOnceAndKeptPrivate(t *testing.T) {
	empty := fileWith(t, "\n")
	if err := os.Chmod(empty, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{filepath.Join(t.TempDir(), "admin-token"), empty} {
		made, err := keptToken(path)
		if err != nil || len(made) < 26 {
			t.Fatalf("got %d characters and %v", len(made), err)
		}
		if again, err := keptToken(path); err != nil || again != made {
			t.Errorf("the second start has another token, or %v", err)
		}
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
			t.Errorf("the file is %v, %v", info, err)
		}
	}
}

func TestOIDCFlags(t *testing.T) {
	o, err := loadOptions(nil, "--oidc-issuer", "https://login.test", "--oidc-admins", " Site Reliability, ann@acme.test,", "--oidc-scopes", "email groups,profile")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := o.oidc(); err == nil || !strings.Contains(err.Error(), "needs --public-url") {
		t.Errorf("with no public URL, got %v", err)
	}
	o.PublicURL = "https://sluice.test"
	got, err := o.oidc()
	if err != nil || !slices.Equal(got.Admins, []string{"Site Reliability", "ann@acme.test"}) || len(got.Scopes) != 3 || got.Viewers != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}
