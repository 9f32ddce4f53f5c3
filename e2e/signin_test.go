package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/testing/testtools"
)

func TestPeopleSignInUnderAPrefixAndOnlyAdminsReleaseLocks(t *testing.T) {
	onOneForge(t, func(t *team) {
		provider := testtools.StartOIDC(t, map[string]testtools.OIDCAccount{
			"ann": {IDToken: jwt.MapClaims{"email": "ann@acme.test", "email_verified": true, "groups": []string{"sre"}}},
			"val": {IDToken: jwt.MapClaims{"email": "val@acme.test", "email_verified": true}},
			"eve": {IDToken: jwt.MapClaims{"email": "eve@other.test", "email_verified": true}},
		})
		root := t.sluice.url + "/tools/sluice"
		t.options.WebhookURL = root + "/events"
		t.sluice.args = append(t.sluice.args, "--public-url", root, "--oidc-issuer", provider.Issuer,
			"--oidc-client-id", testtools.OIDCClientID, "--oidc-admins", "sre", "--oidc-viewers", "*@acme.test")
		t.sluice.environ = append(t.sluice.environ, "SLUICE_OIDC_CLIENT_SECRET="+testtools.OIDCClientSecret)
		b := newBrowser(t.T)
		t.begin(t.app("one"))
		p := t.open(t.app("two"))
		link := runLink.FindString(p.awaitPlan(root + "/runs/"))

		b.expectError("status of 401")
		b.expectError("status of 403")
		wantAt := func(url string) {
			t.Helper()
			if got := ask(b, chromedp.Evaluate[string]("location.href")); got != url {
				t.Fatalf("the browser is at %s, want %s", got, url)
			}
		}
		signInAs := func(name string) {
			b.visit(root + "/locks")
			b.press("Sign in with single sign-on")
			b.press(name)
		}

		// A link in a comment leads through the sign-in to its page.
		if status := b.visit(link); status != http.StatusOK {
			t.Fatalf("%s answers %d", link, status)
		}
		b.fill("token", "a guess")
		b.press("Sign in")
		b.awaitText("That is not the API token")
		b.inspect("sign-in-refused")
		b.fill("token", apiToken)
		b.press("Sign in")
		wantAt(link)
		b.press("Locks")
		b.press("Release…")
		adminsForm := ask(b, chromedp.Evaluate[string](`document.querySelector("main form").outerHTML`))
		b.press("Sign out")

		signInAs("eve")
		b.awaitText("eve@other.test has no access")

		signInAs("val")
		wantAt(root + "/locks")
		b.awaitText("val@acme.test (viewer)", p.ref())
		wantNoText(t.T, b.text(), "Release")
		// She makes herself the admin's form, with her own, valid CSRF token.
		ask(b, chromedp.Evaluate[string](fmt.Sprintf(`document.body.insertAdjacentHTML("beforeend", %q);
			document.body.lastElementChild.csrf.value = document.querySelector("header [name=csrf]").value`, adminsForm)))
		if status := b.press("Release the lock"); status != http.StatusForbidden {
			t.Fatalf("a viewer's release got %d", status)
		}
		b.awaitText("only an admin may do this")
		b.press("Sign out")

		signInAs("ann")
		b.press("Release…")
		b.fill("note", "Needed for a hotfix.")
		b.press("Release the lock")
		b.awaitText("No locks are held")
		p.awaitReply("`ann@acme.test` asked for `unlock`", "**Unlocked** `app`", "Needed for a hotfix.")
		wantNoText(t.T, t.sluice.log.String(), testtools.OIDCClientSecret)
	})
}

func TestSignOutEndsTheSessionOnEveryReplicaAndAfterARestart(t *testing.T) {
	onBothStores(t, func(t *team) {
		t.sluice.companion = nil
		t.sluice.start()
		jar, err := cookiejar.New(nil)
		must(t.T, err)
		browser := &http.Client{Jar: jar}
		csrf := regexp.MustCompile(`name="csrf" value="(\w+)"`)
		// submit sends the form on a page.
		submit := func(page, action string, form url.Values) {
			response, err := browser.Get(t.sluice.url + page) //nolint:noctx // The test's deadline ends it.
			must(t.T, err)
			text, err := io.ReadAll(response.Body)
			must(t.T, errors.Join(err, response.Body.Close()))
			form.Set("csrf", csrf.FindStringSubmatch(string(text))[1])
			response, err = browser.PostForm(t.sluice.url+action, form) //nolint:noctx // As above.
			must(t.T, err)
			must(t.T, response.Body.Close())
		}
		submit("/sign-in", "/sign-in", url.Values{"token": {apiToken}})
		copied := http.Header{}
		site, _ := url.Parse(t.sluice.url)
		for _, cookie := range jar.Cookies(site) {
			copied.Add("Cookie", cookie.String())
		}
		servers := []*sluice{t.sluice}
		if strings.HasSuffix(t.Name(), shared) {
			servers = append(servers, t.sluice.newReplica())
			servers[1].start()
		}
		want := func(status int) {
			for _, restart := range []bool{false, true} {
				if restart {
					t.sluice.stop(syscall.SIGTERM)
					t.sluice.start()
				}
				for _, server := range servers {
					if got, text := server.call(http.MethodGet, "/api/v1/locks", copied, nil); got != status {
						t.Fatalf("the copied cookie got %d %s, want %d", got, text, status)
					}
				}
			}
		}
		want(http.StatusOK)
		submit("/locks", "/sign-out", url.Values{})
		want(http.StatusUnauthorized)
	})
}
