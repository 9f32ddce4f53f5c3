package auth

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/oauth2"

	"github.com/sluice/sluice/internal/secret"
)

const (
	// The cookie's name ends in the state, so that each tab has its own trip.
	tripCookie = "sluice_oidc_"
	tripLife   = 10 * time.Minute
)

// trip is a browser's visit to the provider. Its cookie is not sealed: anybody
// can get one, and could try guesses at the API token against a seal, offline.
type trip struct{ State, Nonce, Verifier, Next string }

func (d door) leave(c echo.Context) error {
	t := trip{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: onSite(c.QueryParam("next"))}
	target, err := d.provider.signInURL(c.Request().Context(), t)
	if err != nil {
		return d.providerFailed(c, t, err)
	}
	d.setCookie(c, tripCookie+t.State, url.Values{"nonce": {t.Nonce}, "verifier": {t.Verifier}, "next": {t.Next}}.Encode(), tripLife)
	return c.Redirect(http.StatusSeeOther, target)
}

func (d door) comeBack(c echo.Context) error {
	state := c.QueryParam("state")
	kept, err := url.ParseQuery(cookieValue(c, tripCookie+state))
	if err != nil || len(kept) == 0 {
		return d.form(c, http.StatusBadRequest, "This sign-in took too long, or began in another browser or at another address. Try again from here.", "")
	}
	d.dropCookie(c, tripCookie+state)
	t := trip{State: state, Nonce: kept.Get("nonce"), Verifier: kept.Get("verifier"), Next: kept.Get("next")}
	if reason := c.QueryParam("error"); reason != "" {
		return d.form(c, http.StatusForbidden, strings.TrimSpace(fmt.Sprintf("The provider refused the sign-in (%s). %s", reason, c.QueryParam("error_description"))), t.Next)
	}
	who, err := d.provider.identify(c.Request().Context(), t, c.QueryParam("code"))
	if err != nil {
		return d.providerFailed(c, t, err)
	}
	role, listed := d.provider.roleOf(who)
	if listed {
		return d.admit(c, User{Name: who.name(), Role: role}, t.Next)
	}
	d.log.Warn("refused a sign-in", "user", who.name(), "verified", who.verified(), "hd", who.HostedDomain, "groups", who.groups)
	problem := who.name() + " has no access. Ask an admin to add you to --oidc-viewers or --oidc-admins."
	switch {
	case who.Email == "" || who.verified():
	case !who.outside:
		problem += " The address " + who.Email + " does not count, since the provider has not verified it."
	case slices.Contains(publicForges, d.provider.host):
		problem += " At " + d.provider.host + " anybody can have an account, so *@domain does not count; name a group, or the address in full."
	default:
		problem += " The address " + who.Email + " does not count, since its domain's organization does not manage this Google account." +
			" Sign in with the account that it gave you, or have a Gmail address listed."
	}
	return d.form(c, http.StatusForbidden, problem, t.Next)
}

// providerFailed keeps the cause from the visitor, who may be anybody.
func (d door) providerFailed(c echo.Context, t trip, err error) error {
	d.log.Warn("a sign-in through the OIDC provider failed", "issuer", d.provider.Issuer,
		"error", strings.ReplaceAll(err.Error(), d.provider.ClientSecret.Reveal(), secret.Masked))
	return d.form(c, http.StatusBadGateway, "The sign-in through the provider failed; the server's log says why. Try again, or use the API token.", t.Next)
}
