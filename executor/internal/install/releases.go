package install

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/sandbox"
)

// listLifetime lets the stacks of a pull request share one request, and one answer.
const listLifetime = 10 * time.Minute

// releases returns the versions that can be downloaded.
func (i Installer) releases(ctx context.Context, tool Tool) ([]*version.Version, error) {
	names, err := i.releaseNames(ctx, tool)
	if err != nil {
		return nil, fmt.Errorf("the releases of %s cannot be listed: %w", tool, cache.Explain(err))
	}
	return versionsAmong(names), nil
}

func (i Installer) releaseNames(ctx context.Context, tool Tool) ([]string, error) {
	from, err := i.Sources.siteOf(tool)
	if err != nil {
		return nil, err
	}
	name := filepath.Join("cache", "releases", fmt.Sprintf("%s-%.8x", tool, sha256.Sum256([]byte(from.list.Host+from.list.Path))))
	kept := i.Cache.Path(name)
	if names, ok := freshList(kept); ok {
		return names, nil
	}
	lock, err := i.Cache.Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	if names, ok := freshList(kept); ok {
		return names, nil
	}
	text, err := from.read(ctx, from.list)
	if err != nil {
		return nil, err
	}
	names, err := parseList(tool, text)
	if err != nil || len(names) == 0 {
		return nil, fmt.Errorf("%s sent something other than a list of releases for this platform", from.name)
	}
	return names, sandbox.Outside(func() error { return errors.Join(disk.MakeDir(filepath.Dir(kept)), disk.WriteJSON(kept, names)) })
}

func freshList(path string) ([]string, bool) {
	info, err := os.Stat(path)
	if err != nil || time.Since(info.ModTime()).Abs() > listLifetime {
		return nil, false
	}
	names, err := disk.ReadJSON[[]string](path)
	return names, err == nil
}

func parseList(tool Tool, text []byte) (names []string, err error) {
	switch tool {
	case Terraform:
		type build struct{ OS, Arch string }
		var index struct {
			Versions map[string]struct{ Builds []build }
		}
		err = json.Unmarshal(text, &index)
		for name, listed := range index.Versions {
			if slices.Contains(listed.Builds, build{runtime.GOOS, runtime.GOARCH}) {
				names = append(names, name)
			}
		}
	case Tofu:
		var index struct{ Versions []struct{ ID string } }
		err = json.Unmarshal(text, &index)
		for _, listed := range index.Versions {
			names = append(names, listed.ID)
		}
	case Terragrunt:
		var index []struct {
			Tag        string `json:"tag_name"`
			Prerelease bool
		}
		err = json.Unmarshal(text, &index)
		for _, listed := range index {
			if !listed.Prerelease {
				names = append(names, listed.Tag)
			}
		}
	}
	return plainReleases(names), err
}

// plainReleases spells versions as the cache does, and drops editions such as 1.2.3+ent.
func plainReleases(names []string) (plain []string) {
	for _, v := range versionsAmong(names) {
		if v.Metadata() == "" {
			plain = append(plain, v.String())
		}
	}
	return plain
}
