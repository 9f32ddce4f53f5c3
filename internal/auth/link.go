package auth

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/labstack/echo/v4"
)

// LinkLife is how long a Link works.
const LinkLife = 15 * time.Minute

// A seal covers the name, so a ticket is no session, nor a session a ticket.
const ticketName = "ticket"

// Link returns a URL that signs in as the token does, at any Gate with the same
// Config. Unlike the token, it is soon worthless in a browser's history.
func (g *Gate) Link() (string, error) {
	ticket, err := g.seal.Encode(ticketName, time.Now().Add(LinkLife))
	if err != nil {
		return "", fmt.Errorf("making a sign-in link: %w", err)
	}
	return g.origin + g.prefix + "/sign-in?" + url.Values{ticketName: {ticket}}.Encode(), nil
}

func (d door) takeTicket(c echo.Context, ticket string) error {
	var expires time.Time
	if d.seal.Decode(ticketName, ticket, &expires) != nil || time.Now().After(expires) {
		return d.form(c, http.StatusUnauthorized, "This link has expired or is incomplete. Sign in with the token.", "")
	}
	return d.admit(c, tokenUser, "")
}
