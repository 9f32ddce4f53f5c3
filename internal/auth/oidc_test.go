package auth

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/testtools"
)

type account = testtools.OIDCAccount

func clientOf(provider *testtools.OIDC) OIDC {
	return OIDC{
		Issuer: provider.Issuer, ClientID: testtools.OIDCClientID, ClientSecret: testtools.OIDCClientSecret,
		Admins: []string{"sre", "Kim@acme.test", "group:ops@acme.test"}, Viewers: []string{"*@acme.test"},
	}
}

// atProvider signs in at the provider, and gives the callback that it sends the browser to.
func (v *visitor) atProvider(name string) string {
	v.t.Helper()
	target := v.get("/sign-in/oidc?next=/locks").Header().Get("Location")
	request, _ := http.NewRequestWithContext(v.t.Context(), http.MethodGet, target+"&account="+url.QueryEscape(name), nil)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.Header.Get("Location")
}

func (v *visitor) signInAs(name string) *httptest.ResponseRecorder { return v.get(v.atProvider(name)) }

func verified(address string) jwt.MapClaims {
	return jwt.MapClaims{"email": address, "email_verified": true}
}

func TestWhoGetsWhichRole(t *testing.T) {
	const in, refused, failed = http.StatusOK, http.StatusForbidden, http.StatusBadGateway
	for name, c := range map[string]struct {
		account account
		status  int
		// want is on the page or, for a failure, in the log.
		want string
	}{
		"address":           {account{IDToken: verified("kim@ACME.test")}, in, "kim@ACME.test, admin"},
		"domain":            {account{IDToken: verified("val@acme.test")}, in, "val@acme.test, viewer"},
		"group":             {account{IDToken: jwt.MapClaims{"groups": []string{"a", "sre"}, "preferred_username": "token"}}, in, "token (id group), admin"},
		"lone-group":        {account{IDToken: jwt.MapClaims{"groups": "ops@acme.test"}}, in, ", admin"},
		"quoted-true":       {account{IDToken: jwt.MapClaims{"email": "val@acme.test", "email_verified": "true"}}, in, "val@acme.test, viewer"},
		"thin-token":        {account{UserInfo: verified("val@acme.test")}, in, "val@acme.test, viewer"},
		"groups-elsewhere":  {account{IDToken: verified("val@acme.test"), UserInfo: jwt.MapClaims{"groups": []string{"sre"}}}, in, "val@acme.test, admin"},
		"address-for-group": {account{IDToken: verified("ops@acme.test")}, in, "ops@acme.test, viewer"},
		"kelvin":            {account{IDToken: verified("\u212aim@acme.test")}, in, ", viewer"},

		"stranger":          {account{IDToken: verified("eve@other.test")}, refused, "eve@other.test has no access"},
		"subdomain":         {account{IDToken: verified("eve@x.acme.test")}, refused, "no access"},
		"two-ats":           {account{IDToken: verified("eve@other.test@acme.test")}, refused, "no access"},
		"unverified":        {account{IDToken: jwt.MapClaims{"email": "kim@acme.test", "email_verified": false}}, refused, "has not verified"},
		"other-verified":    {account{IDToken: jwt.MapClaims{"email": "kim@acme.test"}, UserInfo: verified("eve@other.test")}, refused, "eve@other.test"},
		"group-for-address": {account{IDToken: jwt.MapClaims{"groups": []string{"Kim@acme.test", "kim@acme.test", "*@acme.test"}}}, refused, "no access"},

		"nonce":      {account{IDToken: jwt.MapClaims{"groups": "sre", "nonce": "old"}}, failed, "nonce"},
		"audience":   {account{IDToken: jwt.MapClaims{"groups": "sre", "aud": "other"}}, failed, "expected audience"},
		"expired":    {account{IDToken: jwt.MapClaims{"groups": "sre", "exp": 1}}, failed, "is expired"},
		"key":        {account{IDToken: jwt.MapClaims{"groups": "sre"}, WrongKey: true}, failed, "signature"},
		"subject":    {account{UserInfo: jwt.MapClaims{"groups": "sre", "sub": "other"}}, failed, "another user"},
		"odd-groups": {account{IDToken: jwt.MapClaims{"groups": 7}}, failed, "--oidc-groups-claim"},
	} {
		t.Run(name, func(t *testing.T) {
			v := visit(t, clientOf(testtools.StartOIDC(t, map[string]account{name: c.account})))
			answer := v.signInAs(name)
			switch c.status {
			case in:
				v.want(answer, http.StatusSeeOther, "/infra/locks")
				v.want(v.get("/"), in, c.want)
				return
			case refused:
				v.want(answer, refused, c.want)
			case failed:
				v.want(answer, failed, "log says why")
				if !strings.Contains(v.log.String(), c.want) {
					t.Errorf("the log lacks %q:\n%s", c.want, &v.log)
				}
			}
			v.wantSignedOut()
		})
	}
}

func TestTripToTheProvider(t *testing.T) {
	provider := testtools.StartOIDC(t, map[string]account{"val": {IDToken: verified("val@acme.test")}})
	provider.Down.Store(true)
	v := visit(t, clientOf(provider))
	v.want(v.get("/sign-in/oidc"), http.StatusBadGateway, "use the API token")
	provider.Down.Store(false)
	v.want(v.signInAs("nobody"), http.StatusForbidden, "access_denied")

	callback, secondTab := v.atProvider("val"), v.atProvider("val")
	other := visit(t, clientOf(provider))
	other.atProvider("val")
	other.want(other.get(callback), http.StatusBadRequest, "another browser")
	other.wantSignedOut()

	v.want(v.get(callback), http.StatusSeeOther, "/infra/locks")
	v.want(v.get(secondTab), http.StatusSeeOther, "/infra/locks")
	v.want(v.get(callback), http.StatusBadRequest, "Try again")
	v.get("/")
	v.want(v.send(http.MethodPost, "/act", url.Values{"csrf": {v.csrf}}), http.StatusForbidden, "val@acme.test is a viewer")
}
