package forgetest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"strings"
)

// serveGit serves fetches through git http-backend, and LFS objects.
func (d *double) serveGit(w http.ResponseWriter, request *http.Request) {
	path, rest, isGit := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), ".git/")
	r := d.repo(path)
	_, password, hasLogin := request.BasicAuth()
	switch {
	case !isGit || r == nil:
		http.NotFound(w, request)
		return
	case d.refuseFetches.Load():
		http.Error(w, "git is unavailable", http.StatusServiceUnavailable)
		return
	case hasLogin && !d.dialect.admitsGit(r, password), !hasLogin && !r.public:
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "invalid credentials", http.StatusUnauthorized)
		return
	}
	if name, isLFS := strings.CutPrefix(rest, "info/lfs/objects/"); isLFS {
		d.serveLFS(w, request, r, name)
		return
	}
	// CGI cannot take the chunked body of a large request.
	body, err := io.ReadAll(request.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request.Body, request.ContentLength, request.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	backend := cgi.Handler{
		Path:   d.git,
		Args:   []string{"http-backend"},
		Dir:    d.dir,
		Env:    append(gitEnviron(), "GIT_PROJECT_ROOT="+d.dir, "GIT_HTTP_EXPORT_ALL=1"),
		Stderr: io.Discard,
	}
	backend.ServeHTTP(w, request)
}
