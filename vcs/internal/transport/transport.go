// Package transport is the HTTP layer under every forge's client library. It
// turns each failed call into an error of package vcs before the library sees
// it, so that timeouts, rate limits and refusals mean the same on all forges.
package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/vcs"
)

const (
	callTimeout  = 30 * time.Second
	maxRedirects = 5
	// A full page of GitLab's largest notes is 100 MiB.
	maxReplyBytes = 128 << 20
)

// Config describes the calls made with one credential.
type Config struct {
	// Forge names the far end in errors.
	Forge string
	// OnUnauthorized and OnForbidden tell the operator what to fix after a 401 and a 403.
	OnUnauthorized, OnForbidden string
	Quotas                      []Quota
	// Base is http.DefaultTransport unless set.
	Base http.RoundTripper
}

// NewClient returns a client on which every reply from 400 up is an error: an
// *vcs.UnavailableError or a *Refusal. It never repeats a call.
func NewClient(config Config) *http.Client {
	config.Base = cmp.Or(config.Base, http.DefaultTransport)
	return &http.Client{
		Transport:     &transport{config: config, pacer: newPacer(config.Quotas)},
		CheckRedirect: checkRedirect,
	}
}

type transport struct {
	config Config
	pacer  *pacer

	mu           sync.Mutex
	limitedUntil time.Time
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.admit(request); err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	began := time.Now()
	response, body, err := t.exchange(request)
	t.report(request, response, time.Since(began))
	if err != nil {
		return nil, &vcs.UnavailableError{Err: fmt.Errorf("no answer from %s: %w", t.config.Forge, err)}
	}
	if len(body) > maxReplyBytes {
		return nil, fmt.Errorf("%s's reply is larger than %d MiB", t.config.Forge, maxReplyBytes>>20)
	}
	if response.StatusCode >= http.StatusBadRequest {
		return nil, t.failure(response, message(body, request.Header))
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// admit holds a call back while a limit is in force: GitHub bans callers that go on.
func (t *transport) admit(request *http.Request) error {
	t.mu.Lock()
	until := t.limitedUntil
	t.mu.Unlock()
	if time.Now().Before(until) {
		return t.limited(until)
	}
	slot, booked := t.pacer.book(request)
	if !booked {
		return t.limited(slot)
	}
	if wait := time.Until(slot); wait > 0 && retry.Sleep(request.Context(), wait) != nil {
		return &vcs.UnavailableError{Err: request.Context().Err()}
	}
	return nil
}

// exchange reads the whole reply, so that the timeout covers a stalled body too.
func (t *transport) exchange(request *http.Request) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(request.Context(), callTimeout)
	defer cancel()
	response, err := t.config.Base.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	return response, body, err
}

func (t *transport) failure(response *http.Response, message string) error {
	retryAt, isLimit := readLimit(response, message)
	if isLimit {
		t.mu.Lock()
		defer t.mu.Unlock()
		if retryAt.After(t.limitedUntil) {
			t.limitedUntil = retryAt
		}
		return t.limited(t.limitedUntil)
	}
	refusal := &Refusal{Status: response.StatusCode, Message: message, forge: t.config.Forge}
	switch status := response.StatusCode; {
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout:
		return &vcs.UnavailableError{RetryAt: retryAt, Err: refusal}
	case status == http.StatusUnauthorized:
		refusal.Advice = t.config.OnUnauthorized
	case status == http.StatusForbidden:
		refusal.Advice = t.config.OnForbidden
	}
	return refusal
}

func (t *transport) limited(until time.Time) error {
	return &vcs.UnavailableError{
		RetryAt: until,
		Err:     fmt.Errorf("%s's rate limit is reached until %s", t.config.Forge, until.UTC().Format("15:04:05 MST")),
	}
}

// checkRedirect follows a renamed repository. Left alone, net/http would carry
// GitLab's token header to any host, and turn a write into a read that succeeds.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	switch {
	case next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host:
		return fmt.Errorf("the forge redirects to %s://%s; configure its own address as the URL", next.URL.Scheme, next.URL.Host)
	case next.Method != first.Method:
		return fmt.Errorf("the forge redirects a write to %s; the repository may have moved", next.URL.Path)
	case len(via) > maxRedirects:
		return fmt.Errorf("the forge redirects more than %d times", maxRedirects)
	}
	return nil
}

// report takes a nil response for a call that got no answer.
func (t *transport) report(request *http.Request, response *http.Response, took time.Duration) {
	call := vcs.Call{Forge: t.config.Forge, Took: took}
	if response != nil {
		call.Status, call.Allowance = response.StatusCode, allowanceIn(response.Header)
	}
	vcs.ReportCall(request.Context(), call)
}

func allowanceIn(header http.Header) *vcs.Allowance {
	number := func(name string) (int, bool) {
		n, err := strconv.Atoi(cmp.Or(header.Get("X-RateLimit-"+name), header.Get("RateLimit-"+name)))
		return max(n, 0), err == nil
	}
	remaining, told := number("Remaining")
	if !told {
		return nil
	}
	allowance := &vcs.Allowance{Resource: "rest", Remaining: remaining}
	if header.Get("X-RateLimit-Resource") == "graphql" {
		allowance.Resource = "graphql"
	}
	allowance.Limit, _ = number("Limit")
	if wait, told := askedWait(header, true); told {
		allowance.Reset = time.Now().Add(min(wait, maxLimitWait))
	}
	return allowance
}

// polling waits for 6.3 s in all.
var polling = retry.Policy{First: 100 * time.Millisecond, Max: time.Minute, Tries: 7}

var errUnsettled = errors.New("the forge is still working it out")

// Poll reads something that the forge works out in the background, until it has
// settled or a few seconds have passed. It returns the last result either way.
func Poll[T any](ctx context.Context, read func() (T, error), settled func(T, error) bool) (value T, err error) {
	ended := polling.Do(ctx, func(error) bool { return true }, func() error {
		value, err = read()
		if !settled(value, err) {
			return errUnsettled
		}
		return nil
	})
	if ended != nil && !errors.Is(ended, errUnsettled) {
		return value, &vcs.UnavailableError{Err: ctx.Err()}
	}
	return value, err
}
