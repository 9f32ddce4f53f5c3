package auth

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/store/bolt"
)

const (
	token = "the-api-token"
	site  = "https://sluice.test/infra"
)

// visitor is a browser with one site, which it calls with no network.
type visitor struct {
	t    *testing.T
	db   *bolt.Store
	gate *Gate
	site *echo.Echo
	jar  *cookiejar.Jar
	log  bytes.Buffer
	// page and csrf come from the last page that had them.
	page SignInPage
	csrf string
}

func visit(t *testing.T, oidc OIDC) *visitor {
	v := &visitor{t: t}
	v.jar, _ = cookiejar.New(nil)
	var err error
	if v.db, err = bolt.Open(filepath.Join(t.TempDir(), "db")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = v.db.Close() })
	v.restart(Config{Token: token, PublicURL: site, OIDC: oidc})
	return v
}

func (v *visitor) restart(config Config) {
	v.t.Helper()
	config.Store, config.Logger = v.db, slog.New(slog.NewTextHandler(&v.log, nil))
	var err error
	if v.gate, err = New(config); err != nil {
		v.t.Fatal(err)
	}
	v.site = echo.New()
	v.site.Pre(v.gate.Front)
	v.gate.Routes(v.site, func(c echo.Context, status int, page SignInPage) error {
		v.page, v.csrf = page, page.CSRF
		return c.String(status, page.Error)
	})
	show := func(c echo.Context) error {
		v.csrf = CSRFToken(c)
		return c.String(http.StatusOK, fmt.Sprintf("%s, %s, at /%s", UserOf(c).Name, UserOf(c).Role, c.Param("*")))
	}
	v.site.GET("/*", show, v.gate.Require(Viewer))
	v.site.POST("/act", show, v.gate.Require(Admin))
}

// send takes headers as "Name: value".
func (v *visitor) send(method, target string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	if strings.HasPrefix(target, "/") {
		target = site + target
	}
	request := httptest.NewRequestWithContext(v.t.Context(), method, target, strings.NewReader(form.Encode()))
	request.Header.Set(echo.HeaderContentType, echo.MIMEApplicationForm)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	address := *request.URL
	for _, cookie := range v.jar.Cookies(&address) {
		request.AddCookie(cookie)
	}
	answer := httptest.NewRecorder()
	v.site.ServeHTTP(answer, request)
	v.jar.SetCookies(&address, answer.Result().Cookies())
	return answer
}

func (v *visitor) get(target string, headers ...string) *httptest.ResponseRecorder {
	return v.send(http.MethodGet, target, nil, headers...)
}

func (v *visitor) signIn(token, next string) *httptest.ResponseRecorder {
	v.get("/sign-in")
	return v.send(http.MethodPost, "/sign-in", url.Values{"token": {token}, "next": {next}, "csrf": {v.csrf}})
}

// want checks for the whole Location of a redirect, and else for a part of the body.
func (v *visitor) want(answer *httptest.ResponseRecorder, status int, text string) {
	v.t.Helper()
	location := answer.Header().Get(echo.HeaderLocation)
	if answer.Code != status || location != text && !strings.Contains(answer.Body.String(), text) {
		v.t.Errorf("got %d %s%s, want %d %s\n%s", answer.Code, location, answer.Body, status, text, &v.log)
	}
}

func (v *visitor) wantSignedOut() {
	v.t.Helper()
	v.want(v.get("/"), http.StatusUnauthorized, "Sign in")
}
