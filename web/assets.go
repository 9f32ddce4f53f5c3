package web

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/labstack/echo/v4"
)

//go:embed assets templates
var embedded embed.FS

var contentTypes = map[string]string{
	".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// assets are served under names that change with their content, so browsers keep them for good.
type assets struct {
	hashed  map[string]string
	content map[string][]byte
}

func loadAssets() assets {
	all := assets{map[string]string{}, map[string][]byte{}}
	for _, file := range embeddedFiles("assets/*") {
		content, err := embedded.ReadFile(file)
		if err != nil {
			panic(err)
		}
		name, extension, sum := path.Base(file), path.Ext(file), sha256.Sum256(content)
		hashed := fmt.Sprintf("%s.%x%s", strings.TrimSuffix(name, extension), sum[:6], extension)
		all.hashed[name], all.content[hashed] = hashed, content
	}
	return all
}

func embeddedFiles(pattern string) []string {
	files, err := fs.Glob(embedded, pattern)
	if err != nil {
		panic(err)
	}
	return files
}

func (a assets) serve(c echo.Context) error {
	content, found := a.content[c.Param("name")]
	if !found {
		return echo.ErrNotFound
	}
	c.Response().Header().Set(echo.HeaderCacheControl, "public, max-age=31536000, immutable")
	return c.Blob(http.StatusOK, contentTypes[path.Ext(c.Param("name"))], content)
}
