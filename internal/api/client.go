package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/secret"
)

// Root is where the API's routes begin.
const Root = "/api/v1"

// Client calls a running server.
type Client struct {
	// URL is the server's, with any path prefix.
	URL   string
	Token secret.Value
}

// Open returns the body of a successful answer, and for any other the server's reason as an error.
func (c Client) Open(ctx context.Context, method, route string, query url.Values, body io.Reader) (io.ReadCloser, error) {
	address := strings.TrimRight(c.URL, "/") + Root + route
	if len(query) > 0 {
		address += "?" + query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, fmt.Errorf("%q is no URL of a server: %w", c.URL, err)
	}
	request.Header.Set("Authorization", "Bearer "+c.Token.Reveal())
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Sluice; check that it runs, and --url: %w", err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal Error
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal) != nil || refusal.Message == "" {
		return nil, fmt.Errorf("%s answered %s, and not as Sluice does; check --url", c.URL, response.Status)
	}
	return nil, &refusal
}

// Get reads a route's JSON.
func Get[T any](ctx context.Context, c Client, route string, query url.Values) (T, error) {
	return decode[T](c.Open(ctx, http.MethodGet, route, query, nil))
}

// Send writes JSON to a route, and reads the answer.
func Send[T, Body any](ctx context.Context, c Client, method, route string, body Body) (T, error) {
	text, err := json.Marshal(body)
	if err != nil {
		return *new(T), err
	}
	return decode[T](c.Open(ctx, method, route, nil, bytes.NewReader(text)))
}

func decode[T any](body io.ReadCloser, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&value); err != nil {
		return value, fmt.Errorf("the answer is not Sluice's; check --url: %w", err)
	}
	return value, nil
}
