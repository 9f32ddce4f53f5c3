package auth

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testing/testtools"
)

// copyCookie returns the header that whoever has copied the browser's cookies would send.
func (v *visitor) copyCookie() string {
	address, _ := url.Parse(site + "/")
	var pairs []string
	for _, cookie := range v.jar.Cookies(address) {
		pairs = append(pairs, cookie.String())
	}
	return "Cookie: " + strings.Join(pairs, "; ")
}

func (v *visitor) signOut(headers ...string) *httptest.ResponseRecorder {
	v.get("/")
	return v.send(http.MethodPost, "/sign-out", url.Values{"csrf": {v.csrf}}, headers...)
}

func TestACopiedCookieDiesWithItsSession(t *testing.T) {
	client := clientOf(testtools.StartOIDC(t, map[string]account{"val": {IDToken: verified("val@acme.test")}}))
	for name, signIn := range map[string]func(*visitor){
		"token": func(v *visitor) { v.signIn(token, "") },
		"oidc":  func(v *visitor) { v.signInAs("val") },
		"link": func(v *visitor) {
			link, _ := v.gate.Link()
			v.get(link)
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := visit(t, client)
			elsewhere := visit(t, client)
			elsewhere.db = v.db
			elsewhere.restart(Config{Token: token, PublicURL: site, OIDC: client})

			signIn(v)
			replaced := v.copyCookie()
			elsewhere.want(elsewhere.get("/", replaced), http.StatusOK, "at /")
			signIn(v)
			copied := v.copyCookie()
			elsewhere.want(elsewhere.get("/", copied), http.StatusOK, "at /")
			v.want(v.signOut(), http.StatusSeeOther, "/infra/sign-in")
			signIn(v)
			withToken := v.copyCookie()
			v.want(v.signOut(right), http.StatusSeeOther, "/infra/sign-in")
			for _, cookie := range []string{replaced, copied, withToken} {
				elsewhere.want(elsewhere.get("/", cookie), http.StatusUnauthorized, "Sign in")
			}

			signIn(elsewhere)
			signIn(v)
			v.signOut()
			elsewhere.want(elsewhere.get("/"), http.StatusOK, "at /")
		})
	}
}

func TestAFollowedLogEndsWithItsSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, ended := visit(t, OIDC{}), make(chan struct{})
		v.site.GET("/follow", func(c echo.Context) error {
			<-c.Request().Context().Done()
			close(ended)
			return nil
		}, v.gate.Require(Viewer))
		v.signIn(token, "")
		go v.get("/follow")
		select {
		case <-ended:
			t.Fatal("it ended before its session")
		case <-time.After(time.Hour):
		}
		v.signOut()
		select {
		case <-ended:
		case <-time.After(recheckInterval + time.Second):
			t.Error("it has outlasted its session")
		}
	})
}

func TestASignInRemovesExpiredSessions(t *testing.T) {
	v := visit(t, OIDC{})
	err := v.db.Update(t.Context(), func(tx store.Tx) { tx.PutSession("old", store.Session{Expires: time.Now().Add(-time.Second)}) })
	v.signIn(token, "")
	kept := true
	if err != nil || v.db.View(t.Context(), func(tx store.Tx) { _, kept = tx.Session("old") }) != nil || kept {
		t.Errorf("the session is kept: %v", err)
	}
}

func TestNoSessionCountsWhileTheStoreFails(t *testing.T) {
	v := visit(t, OIDC{})
	v.signIn(token, "")
	if err := v.db.Close(); err != nil {
		t.Fatal(err)
	}
	v.want(v.get("/"), http.StatusServiceUnavailable, "could not check your session")
	v.want(v.signOut(right), http.StatusServiceUnavailable, "could not sign you out")
	v.want(v.signIn(token, ""), http.StatusServiceUnavailable, "could not sign you in")
	v.want(v.get("/", right), http.StatusOK, "admin")
}
