package doctor

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/vcs"
)

func (e exam) judgeHooks(hooks vcs.Hooks, manual string) {
	want := e.PublicURL + "/events"
	ours := slices.DeleteFunc(slices.Clone(hooks.Seen), func(hook vcs.Hook) bool { return !sameAddress(hook.URL, want) })
	// One that is off does no harm beside one that is on.
	if active := slices.DeleteFunc(slices.Clone(ours), func(hook vcs.Hook) bool { return !hook.Active }); len(active) > 0 {
		ours = active
	}
	for _, hook := range ours {
		e.judgeHook(hook)
	}
	if len(ours) > 1 && ours[0].Active {
		e.warn("keep one", "%d webhooks lead to %s, so each event comes more than once", len(ours), want)
	}
	if len(ours) > 0 {
		return
	}
	fix := "add one as " + manual + " says, or correct --public-url"
	for _, hook := range hooks.Seen {
		// Another service's address may be its secret, so no more than a host is shown.
		if other, err := url.Parse(hook.URL); err == nil && strings.HasSuffix(strings.TrimRight(other.Path, "/"), "/events") {
			fix += "; the " + string(hook.Place) + " has one for another /events, on " + other.Scheme + "://" + other.Host
		}
	}
	var hidden []string
	for _, place := range hooks.Hidden {
		hidden = append(hidden, "the "+string(place))
	}
	if len(hidden) == 0 {
		e.fail(fix, "there is no webhook for %s", want)
		return
	}
	e.warn("look for it in the forge's settings; if it is not there, "+fix,
		"no webhook for %s can be seen, but the bot may not list those of %s", want, strings.Join(hidden, " or "))
}

// sameAddress leaves out the query and the user, which play no part in routing.
func sameAddress(a, b string) bool {
	canonical := func(text string) string {
		address, err := url.Parse(text)
		if err != nil {
			return text
		}
		defaultPort := map[string]string{"http": ":80", "https": ":443"}[address.Scheme]
		return address.Scheme + "://" + strings.ToLower(strings.TrimSuffix(address.Host, defaultPort)) + address.Path
	}
	return canonical(a) == canonical(b)
}

func (e exam) judgeHook(hook vcs.Hook) {
	name, sound := "the "+string(hook.Place)+"'s webhook", true
	fail := func(fix, format string, args ...any) {
		sound = false
		e.fail(fix, name+" "+format, args...)
	}
	if !hook.Active {
		fail("turn it on in the forge's settings; on GitLab, send it a test event once the server answers", "is turned off")
	}
	if hook.ForeignFormat != "" {
		fail("make it send the forge's own JSON", "has %s, which Sluice cannot read", hook.ForeignFormat)
	}
	if len(hook.LacksEvents) > 0 {
		fail("select these events in its settings", "does not send: %s", strings.Join(hook.LacksEvents, ", "))
	}
	const again = ", then deliver it again from the forge's list of deliveries"
	switch last := hook.Last; {
	case last == nil && sound:
		e.ok("%s has the events that Sluice needs; the forge tells of no delivery, so its secret is not checked", name)
	case last == nil:
	case last.Status == http.StatusUnauthorized:
		fail("give the webhook and the server the same secret"+again, "got 401 for its last delivery")
	case last.Status == http.StatusForbidden:
		fail("check --repo-allowlist and the proxy's rules"+again, "got 403 for its last delivery")
	case last.Status == 0:
		fail("let the forge reach the public URL"+again, "got no answer to its last delivery (%s)", last.Message)
	case last.Status >= http.StatusMultipleChoices:
		fail("check that the server runs and the proxy passes /events to it"+again, "got %d for its last delivery (%s)", last.Status, last.Message)
	case sound:
		e.ok("%s has the events that Sluice needs, and its last delivery got %d", name, last.Status)
	}
}
