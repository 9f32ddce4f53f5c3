package doctor

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

const probeTimeout = 10 * time.Second

func (e exam) checkPublicURL(ctx context.Context) {
	if e.PublicURL == "" {
		e.warn("set --public-url to the address at which people and the forge reach the server",
			"it is not set, so links use this host's name, and no webhook can be checked")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.PublicURL+"/healthz", nil)
	if err != nil || request.URL.Host == "" {
		return // It is among the config's faults.
	}
	if host := request.URL.Hostname(); request.URL.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		e.warn("put a proxy that ends TLS in front of the server, and use its https address", "it is not https, so tokens and plans travel in the clear")
	}
	// A forge follows no redirect either.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		e.warn("start the server; if it runs, check the name, the proxy and its certificate", "nothing answers there from this machine: %v", err)
		return
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(io.LimitReader(response.Body, 16)); response.StatusCode != http.StatusOK || string(body) != "ok\n" {
		e.warn("start the server; if it runs, have the proxy pass /healthz and /events to it with no sign-in or redirect",
			"%s answers %s, and not as Sluice does", request.URL.Redacted(), response.Status)
		return
	}
	e.ok("Sluice answers at %s", e.PublicURL)
}
