package lfs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

var object = Pointer{OID: fmt.Sprintf("%x", sha256.Sum256([]byte("content"))), Size: 7}

func TestParse(t *testing.T) {
	clean := "version https://git-lfs.github.com/spec/v1\noid sha256:" + object.OID + "\nsize 7\n"
	for _, saved := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean)} {
		if got, err := Parse([]byte(saved)); err != nil || got != object {
			t.Errorf("%q gives %v, %v", saved, got, err)
		}
	}
	for _, plain := range []string{"", "version 1\n", clean + strings.Repeat("x", MaxPointerSize)} {
		if _, err := Parse([]byte(plain)); !errors.Is(err, ErrNotPointer) {
			t.Errorf("%q gives %v", plain, err)
		}
	}
	for _, damaged := range []string{strings.Replace(clean, "oid", "ext-0-foo sha256:"+object.OID+"\noid", 1), strings.Replace(clean, "7\n", "-7\n", 1), clean[:70]} {
		if _, err := Parse([]byte(damaged)); err == nil || errors.Is(err, ErrNotPointer) {
			t.Errorf("%q gives %v", damaged, err)
		}
	}
}

func TestTheCredentialStaysWithItsRepository(t *testing.T) {
	var authorization string
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.FormValue("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		authorization = r.Header.Get("Authorization")
		fmt.Fprint(w, "content")
	})
	forge, other := httptest.NewServer(handler), httptest.NewServer(handler)
	defer forge.Close()
	defer other.Close()
	server := Server{URL: forge.URL + "/acme/infra.git/info/lfs", User: "bot", Password: "token"}
	own, bots := server.URL+"/objects/1", "Basic "+server.basicAuth()
	for name, c := range map[string]struct{ href, header, want string }{
		"its own":                       {own, "", bots},
		"another host":                  {other.URL + "/acme/infra.git/1", "", ""},
		"another repository":            {forge.URL + "/acme/secret.git/1", "", ""},
		"a way out":                     {forge.URL + "/acme/infra.git/../secret.git/1", "", ""},
		"a redirect to another host":    {own + "?to=" + other.URL, bots, ""},
		"a redirect to a repository":    {own + "?to=/acme/secret.git/1", bots, ""},
		"handed back for another host":  {other.URL + "/1", bots, ""},
		"the link's own header":         {other.URL + "/1", "Bearer signed", "Bearer signed"},
		"the link's header, redirected": {own + "?to=" + other.URL, "Bearer signed", ""},
	} {
		link := Link{Href: c.href}
		if c.header != "" {
			link.Header = map[string]string{"Authorization": c.header}
		}
		var got strings.Builder
		if err := server.Download(t.Context(), object, link, &got); err != nil || got.String() != "content" || authorization != c.want {
			t.Errorf("%s: got %q (%v) with %q, want it with %q", name, &got, err, authorization, c.want)
		}
	}

	other.Close()
	public := Link{Href: other.URL + "/acme/infra.git/info/lfs/objects/1", Header: map[string]string{"Authorization": bots}}
	if err := server.Download(t.Context(), object, public, new(strings.Builder)); err != nil {
		t.Errorf("a link under the forge's public name: %v", err)
	}
}

func TestOtherContentIsRefused(t *testing.T) {
	for _, content := range []string{"", "CONTENT", "content and more"} {
		if object.Copy(new(strings.Builder), strings.NewReader(content)) == nil {
			t.Errorf("%q passes", content)
		}
	}
}
