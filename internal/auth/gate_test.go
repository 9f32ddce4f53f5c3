package auth

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"
)

const right, wrong = "Authorization: Bearer " + token, "Authorization: Bearer guess"

func TestTokenSignsInAndOut(t *testing.T) {
	v := visit(t, OIDC{})
	v.want(v.get("/runs?user=a%26b"), http.StatusUnauthorized, "Authorization: Bearer")
	v.want(v.get("/runs?user=a%26b", "Accept: text/html"), http.StatusSeeOther, "/infra/sign-in?next=%2Fruns%3Fuser%3Da%2526b")
	v.get("/sign-in?next=%2Fruns%3Fuser%3Da%2526b")
	v.want(v.signIn("guess", v.page.Next), http.StatusUnauthorized, "not the API token")
	v.wantSignedOut()

	answer := v.signIn(" "+token+"\n", v.page.Next)
	v.want(answer, http.StatusSeeOther, "/infra/runs?user=a%26b")
	if cookie := answer.Header().Get("Set-Cookie"); !strings.HasSuffix(cookie, "; Path=/infra; Max-Age=43200; HttpOnly; Secure; SameSite=Lax") {
		t.Errorf("the cookie is %s", cookie)
	}
	v.want(v.get("/runs"), http.StatusOK, "token, admin, at /runs")
	v.want(v.get("/runs", wrong), http.StatusUnauthorized, "not the API token")
	v.want(v.send(http.MethodPost, "/sign-out", url.Values{"csrf": {v.csrf}}), http.StatusSeeOther, "/infra/sign-in")
	v.wantSignedOut()

	v.want(v.send(http.MethodPost, "/act", nil, right), http.StatusOK, "token, admin")
	for _, header := range []string{"Authorization: Bearer", "Authorization: " + token, "Cookie: sluice_session=e30"} {
		v.want(v.get("/", header), http.StatusUnauthorized, "token")
	}
}

func TestSignInNeverLeadsOffSite(t *testing.T) {
	v := visit(t, OIDC{})
	for _, next := range []string{"", "https://other.test", "//other.test", `/\other.test`, "/\t/other.test", "@other.test", "/../other", "/%2e%2e/other", "javascript:x"} {
		v.want(v.signIn(token, next), http.StatusSeeOther, "/infra/")
	}
}

func TestFormsNeedTheirCSRFToken(t *testing.T) {
	v, other := visit(t, OIDC{}), visit(t, OIDC{})
	v.want(v.send(http.MethodPost, "/sign-in", url.Values{"token": {token}}), http.StatusForbidden, "CSRF")
	v.wantSignedOut()
	for _, each := range []*visitor{v, other} {
		each.signIn(token, "")
		each.get("/")
	}
	own := url.Values{"csrf": {v.csrf}}
	v.want(v.send(http.MethodPost, "/act", nil), http.StatusForbidden, "CSRF")
	v.want(v.send(http.MethodPost, "/act?"+own.Encode(), nil), http.StatusForbidden, "CSRF")
	v.want(v.send(http.MethodPost, "/act", url.Values{"csrf": {other.csrf}}), http.StatusForbidden, "CSRF")
	v.want(v.send(http.MethodPost, "/act", own, "Sec-Fetch-Site: same-site"), http.StatusForbidden, "another site")
	v.want(v.send(http.MethodPost, "/act", own, "Origin: https://other.test"), http.StatusForbidden, "another site")
	v.want(v.send(http.MethodPost, "/act", own, "Origin: https://sluice.test"), http.StatusOK, "admin")
	v.want(v.send(http.MethodPost, "/act", nil, "X-CSRF-Token: "+v.csrf), http.StatusOK, "admin")
}

func TestGuessesAreSlowedDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := visit(t, OIDC{})
		for range freeGuesses {
			v.want(v.get("/", right), http.StatusOK, "admin")
			v.want(v.get("/", wrong), http.StatusUnauthorized, "not the API token")
		}
		v.want(v.signIn(token, ""), http.StatusTooManyRequests, "Wait a moment")
		v.want(v.get("/", right, "X-Forwarded-For: 198.51.100.7"), http.StatusTooManyRequests, "Wait a moment")
		time.Sleep(guessInterval)
		v.want(v.get("/", right), http.StatusOK, "admin")

		// Behind a proxy, one client's guesses cost no other.
		v.site.Pre(fromProxy)
		for range freeGuesses {
			v.get("/", wrong, "X-Forwarded-For: 198.51.100.7")
		}
		v.want(v.get("/", right, "X-Forwarded-For: 198.51.100.7"), http.StatusTooManyRequests, "Wait a moment")
		v.want(v.get("/", right, "X-Forwarded-For: 198.51.100.8"), http.StatusOK, "admin")
	})
}

func fromProxy(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Request().RemoteAddr = "127.0.0.1:50000"
		return next(c)
	}
}

func TestWhatEndsASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oidc := OIDC{Issuer: "https://login.test", ClientID: "id", ClientSecret: "secret", Admins: []string{"sre"}}
		config := Config{Token: token, PublicURL: site, OIDC: oidc}
		v := visit(t, oidc)
		// A copy of the cookie, which no browser lets expire.
		cookie, _, _ := strings.Cut(v.signIn(token, "").Header().Get("Set-Cookie"), ";")
		for _, change := range []func(*Config){
			func(c *Config) { c.Token = "another" },
			func(c *Config) { c.OIDC.Admins = []string{"ops"} },
			func(c *Config) { c.OIDC.Admins, c.OIDC.Viewers = nil, c.OIDC.Admins },
			func(c *Config) { c.OIDC.Issuer = "https://other.test" },
		} {
			changed := config
			change(&changed)
			v.restart(changed)
			v.wantSignedOut()
		}
		v.restart(config)
		time.Sleep(sessionLife - time.Second)
		v.want(v.get("/"), http.StatusOK, "admin")
		time.Sleep(2 * time.Second)
		v.want(v.get("/", "Cookie: "+cookie), http.StatusUnauthorized, "Sign in")
	})
}

func TestLinkSignsInForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, late := visit(t, OIDC{}), visit(t, OIDC{})
		link, err := late.gate.Link()
		if err != nil || strings.Contains(link, token) {
			t.Fatal(link, err)
		}
		v.want(v.get(link[:len(link)-20]), http.StatusUnauthorized, "incomplete")
		v.want(v.get(link), http.StatusSeeOther, "/infra/")
		time.Sleep(LinkLife + time.Second)
		v.want(v.get("/"), http.StatusOK, "token, admin")
		late.want(late.get(link), http.StatusUnauthorized, "expired")
		late.wantSignedOut()
	})
}

func TestPrefixIsStrippedOnce(t *testing.T) {
	v := visit(t, OIDC{})
	for path, want := range map[string]string{
		"/infra": "/", "/infra/": "/", "/": "/", "/infra/runs": "/runs", "/runs": "/runs",
		"/infra/infra": "/infra", "/infrared": "/infrared", "/infra/a%2Fb": "/a%2Fb",
	} {
		if got := v.get("https://sluice.test"+path, right).Body.String(); got != "token, admin, at "+want {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
}

func TestBadConfigNamesItsFault(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"token is empty":             func(c *Config) { c.Token = "" },
		"/a;b\" is not like":         func(c *Config) { c.PublicURL += "/a;b" },
		"/..\" is not like":          func(c *Config) { c.PublicURL += "/.." },
		"?a\" is not like":           func(c *Config) { c.PublicURL += "?a" },
		"needs --oidc-issuer":        func(c *Config) { c.OIDC.Issuer = "" },
		"may use http":               func(c *Config) { c.OIDC.Issuer = "http://login.test" },
		"needs --oidc-client-id":     func(c *Config) { c.OIDC.ClientID = "" },
		"needs --oidc-client-secret": func(c *Config) { c.OIDC.ClientSecret = "" },
		"let nobody in":              func(c *Config) { c.OIDC.Admins = nil },
		`--oidc-admins: "*" is not`:  func(c *Config) { c.OIDC.Admins = []string{"*"} },
		`--oidc-viewers: "@a.test"`:  func(c *Config) { c.OIDC.Viewers = []string{"@a.test"} },
		`"*@*.a.test" is not`:        func(c *Config) { c.OIDC.Viewers = []string{"*@*.a.test"} },
	} {
		config := Config{Token: token, PublicURL: site, OIDC: OIDC{Issuer: "https://login.test", ClientID: "id", ClientSecret: "secret", Admins: []string{"sre"}}}
		spoil(&config)
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
