package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/textfile"
)

func (o *serveOptions) bindOIDC(flags *pflag.FlagSet) {
	flags.StringVar(&o.OIDCIssuer, "oidc-issuer", "", "`URL` of the OpenID Connect provider that people sign in with")
	flags.StringVar(&o.OIDCClientID, "oidc-client-id", "", "Sluice's client `id` at the provider")
	flags.StringVar((*string)(&o.OIDCAdmins), "oidc-admins", "", "who may see and act, as a `list` like 'sre,ann@example.com'")
	flags.StringVar((*string)(&o.OIDCViewers), "oidc-viewers", "", "who may see, as a `list` like 'developers,*@example.com'")
	flags.StringVar(&o.OIDCGroupsClaim, "oidc-groups-claim", "groups", "`claim` that lists a person's groups")
	flags.StringVar((*string)(&o.OIDCScopes), "oidc-scopes", "email,profile", "`list` of scopes to ask for, beside openid")
}

func (o *serveOptions) oidc() (auth.OIDC, error) {
	if o.OIDCIssuer != "" && o.PublicURL == "" {
		return auth.OIDC{}, errors.New("OIDC needs --public-url, to which the provider sends people back")
	}
	return auth.OIDC{
		Issuer: o.OIDCIssuer, ClientID: o.OIDCClientID, ClientSecret: o.OIDCClientSecret,
		Admins: o.OIDCAdmins.Values(), Viewers: o.OIDCViewers.Values(),
		GroupsClaim: o.OIDCGroupsClaim, Scopes: strings.Fields(strings.ReplaceAll(string(o.OIDCScopes), ",", " ")),
	}, nil
}

// keptToken reads the token at path, and makes one if there is none.
func keptToken(path string) (secret.Value, error) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("reading the admin token: %w", err)
	}
	if token := strings.TrimSpace(string(text)); token != "" {
		return secret.Value(token), nil
	}
	// An empty file would keep its mode, which may let others read.
	if err = os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("replacing the empty admin token: %w", err)
	}
	token := rand.Text()
	if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
		return "", fmt.Errorf("writing the admin token: %w", err)
	}
	return secret.Value(token), nil
}
