package web

import (
	"bytes"
	"encoding/base64"
	"html/template"
	"net/http"
	"path"
	"strings"
	"unicode"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/auth"
)

// page is what a handler gives to render.
type page struct {
	// Template is a file of templates/, less ".html". It defines "content", and may define "head".
	Template string
	Title    string
	// Section is the path of the navigation's entry that the page belongs to.
	Section string
	// Live has the page refresh itself.
	Live bool
	Data any
}

// frame is the dot of a template.
type frame struct {
	page
	// User is empty if nobody has signed in.
	User   string
	Admin  bool
	CSRF   string
	Freeze api.Freeze
	Flash  string
}

type section struct{ Path, Name string }

func (frame) Sections() []section {
	return []section{
		{"/", "Overview"}, {"/pulls", "Pull requests"}, {"/locks", "Locks"}, {"/runs", "Runs"}, {"/stacks", "Stacks"}, {"/audit", "Audit"},
	}
}

func (s *site) parseTemplates() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(s.helpers()).ParseFS(embedded, "templates/layout.html", "templates/parts.html"))
	templates := map[string]*template.Template{}
	for _, file := range embeddedFiles("templates/*.html") {
		templates[strings.TrimSuffix(path.Base(file), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(embedded, file))
	}
	return templates
}

func (s *site) render(c echo.Context, status int, p page) error {
	f := frame{page: p}
	if user := auth.UserOf(c); user.Name != "" {
		f.User, f.Admin, f.CSRF, f.Flash = user.Name, user.Role == auth.Admin, auth.CSRFToken(c), s.takeFlash(c)
		var err error
		// An error's page must not need the store.
		if f.Freeze, err = s.Service.Freeze(c.Request().Context()); err != nil && status < http.StatusBadRequest {
			return err
		}
	}
	return s.execute(c, status, p.Template, "layout.html", f)
}

// execute sends one template that a file defines. Nothing is sent if it fails.
func (s *site) execute(c echo.Context, status int, file, name string, data any) error {
	var html bytes.Buffer
	if err := s.templates[file].ExecuteTemplate(&html, name, data); err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	return c.HTMLBlob(status, bytes.Map(visible, html.Bytes()))
}

// visible gives a sign for a character that would hide, or reorder the text around it.
func visible(r rune) rune {
	const controlPictures = '\u2400'
	switch {
	case r >= ' ' && r <= '~', r == '\n', r == '\t', r == '\r':
		return r
	case r < ' ':
		return controlPictures + r
	case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
		return unicode.ReplacementChar
	}
	return r
}

const flashCookie = "sluice_flash"

// redirect ends a form's request. The page at path shows the message, once.
func (s *site) redirect(c echo.Context, path, message string) error {
	const maxBytes, seconds = 2000, 60
	s.setFlash(c, base64.RawURLEncoding.EncodeToString([]byte(message[:min(len(message), maxBytes)])), seconds)
	return c.Redirect(http.StatusSeeOther, s.Prefix+path)
}

func (s *site) takeFlash(c echo.Context) string {
	cookie, err := c.Cookie(flashCookie)
	if err != nil {
		return ""
	}
	s.setFlash(c, "", -1)
	message, _ := base64.RawURLEncoding.DecodeString(cookie.Value)
	return string(message)
}

func (s *site) setFlash(c echo.Context, value string, maxAge int) {
	c.SetCookie(&http.Cookie{
		Name: flashCookie, Value: value, Path: s.Prefix + "/", MaxAge: maxAge,
		HttpOnly: true, Secure: c.Scheme() == "https", SameSite: http.SameSiteLaxMode,
	})
}
