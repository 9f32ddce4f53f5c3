package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"time"
)

const (
	// patience is how long a site may send nothing. Other runs wait behind a download.
	patience    = time.Minute
	maxDocument = 64 << 20
	maxProgram  = 1 << 30
)

var errStalled = fmt.Errorf("nothing came for %s", patience)

// read gives a file that is small enough for memory.
func (s site) read(ctx context.Context, address *url.URL) ([]byte, error) {
	var content bytes.Buffer
	err := s.fetch(ctx, address, &content, maxDocument)
	return content.Bytes(), err
}

func (s site) fetch(ctx context.Context, address *url.URL, into io.Writer, limit int64) error {
	name := path.Base(address.Path)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(patience, func() { cancel(errStalled) })
	defer stall.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return withoutAddress(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%s cannot be reached: %w", s.name, withoutAddress(err))
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return fmt.Errorf("%s has no %s", s.name, name)
	default:
		return fmt.Errorf("%s answered %d %s for %s", s.name, response.StatusCode, http.StatusText(response.StatusCode), name)
	}
	return copyAtMost(into, watchedBody{response.Body, name, stall}, limit)
}

func copyAtMost(into io.Writer, from io.Reader, limit int64) error {
	size, err := io.Copy(into, io.LimitReader(from, limit+1))
	if size > limit {
		return fmt.Errorf("a file is larger than %d MiB", limit>>20)
	}
	return err
}

// withoutAddress drops the URL from a client's error, which hides only a password.
func withoutAddress(err error) error {
	if located, ok := errors.AsType[*url.Error](err); ok {
		return located.Err
	}
	return err
}

// watchedBody puts off the stall timer, and tells the network's errors from the disk's.
type watchedBody struct {
	body  io.Reader
	name  string
	stall *time.Timer
}

func (w watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.stall.Reset(patience)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the download of %s was cut short: %w", w.name, err)
	}
	return n, err
}
