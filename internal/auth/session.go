package auth

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/securecookie"
	"github.com/labstack/echo/v4"
)

const (
	sessionCookie = "sluice_session"
	sessionKey    = "auth.session"
	sessionLife   = 12 * time.Hour
	maxFormSize   = 1 << 20
)

// session is all that a signed-in browser's cookie holds. The server keeps none of it.
type session struct {
	User User
	CSRF string
}

// UserOf gives the user whom Require let in, and else the zero User.
func UserOf(c echo.Context) User {
	s, _ := c.Get(sessionKey).(session)
	return s.User
}

// CSRFToken gives what a form must send in the field "csrf", or a script in
// the header X-CSRF-Token.
func CSRFToken(c echo.Context) string {
	s, _ := c.Get(sessionKey).(session)
	return s.CSRF
}

// newSeal derives its keys from all that decides who gets in. So a change ends
// every session, and a restart ends none.
func newSeal(config Config) (*securecookie.SecureCookie, error) {
	o := config.OIDC
	// With the client secret in, a viewer cannot try guesses at the token against a cookie.
	secrets := fmt.Appendf(nil, "%q %q", config.Token.Reveal(), o.ClientSecret.Reveal())
	rules := fmt.Sprintf("%q %q %q %q %q %q", config.PublicURL, o.Issuer, o.ClientID, o.GroupsClaim, o.Admins, o.Viewers)
	keys, err := hkdf.Key(sha256.New, secrets, nil, rules, 64)
	if err != nil {
		return nil, fmt.Errorf("deriving the session keys: %w", err)
	}
	return securecookie.New(keys[:32], keys[32:]).SetSerializer(securecookie.JSONEncoder{}).MaxAge(int(sessionLife.Seconds())), nil
}

func (g *Gate) session(c echo.Context) (s session, ok bool) {
	// Another Sluice at a shorter prefix of this host has a cookie of the same name.
	for _, cookie := range c.Request().CookiesNamed(sessionCookie) {
		if g.seal.Decode(sessionCookie, cookie.Value, &s) == nil {
			return s, true
		}
	}
	return session{}, false
}

// admit begins a session, and sends the browser on to next.
func (g *Gate) admit(c echo.Context, user User, next string) error {
	sealed, err := g.seal.Encode(sessionCookie, session{User: user, CSRF: rand.Text()})
	if err != nil {
		return fmt.Errorf("making a session: %w", err)
	}
	g.setCookie(c, sessionCookie, sealed, sessionLife)
	g.log.Info("signed in", "user", user.Name, "role", user.Role.String(), "address", g.guesses.addressOf(c.Request()))
	return g.redirect(c, onSite(next))
}

func (g *Gate) setCookie(c echo.Context, name, value string, life time.Duration) {
	c.SetCookie(&http.Cookie{
		Name: name, Value: value, Path: max(g.prefix, "/"), MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(g.origin, "https:"),
	})
}

func (g *Gate) dropCookie(c echo.Context, name string) { g.setCookie(c, name, "", -time.Second) }

// checkCSRF refuses a request that changes something, unless one of our own pages made it.
func (g *Gate) checkCSRF(c echo.Context, want string) *echo.HTTPError {
	r := c.Request()
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil
	}
	if g.origins.Check(r) != nil {
		return echo.NewHTTPError(http.StatusForbidden, "This request came from another site. Open Sluice at "+g.origin+g.prefix+"/ and try again there.")
	}
	r.Body = http.MaxBytesReader(c.Response(), r.Body, maxFormSize)
	got := r.Header.Get(echo.HeaderXCSRFToken)
	if got == "" {
		got = r.PostFormValue("csrf")
	}
	if want == "" || !same(got, want) {
		return echo.NewHTTPError(http.StatusForbidden, "The form is out of date: its CSRF token is missing or wrong. Reload the page, with cookies allowed, and try again.")
	}
	return nil
}
