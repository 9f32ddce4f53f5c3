package notify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
)

const maxRetryAfter = time.Hour

// A redirect would turn the POST into a GET, which could pass for a delivery.
var client = &http.Client{
	Timeout:       15 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Post fails with a *vcs.UnavailableError if another attempt may succeed. No error holds the URL.
func Post(ctx context.Context, address secret.Value, body string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.Reveal(), strings.NewReader(body))
	if err != nil {
		return errors.New("the URL cannot be used")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		// With some receivers the host's name is the secret.
		return &vcs.UnavailableError{Err: errors.New(strings.ReplaceAll(err.Error(), request.URL.Hostname(), secret.Masked))}
	}
	defer response.Body.Close()
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err = fmt.Errorf("the receiver answered %d %s", status, http.StatusText(status))
	if status < 500 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout {
		return err
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return &vcs.UnavailableError{Err: err, RetryAt: time.Now().Add(min(time.Duration(seconds)*time.Second, maxRetryAfter))}
}
