package module

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/wipe"
)

const (
	modulesDir = ".terraform/modules"
	recordFile = "record.json"
	filesDir   = "files"
	// maxDepth ends a cycle of local modules, which the engine then reports.
	maxDepth = 30
)

// manifest is the engine's list of installed modules. It fetches none that it finds there.
type manifest struct {
	Modules []record
}

type record struct {
	Key, Source string
	Version     string `json:",omitempty"`
	// Dir is from the root module, and in the cache from the package's top.
	Dir string
}

func manifestPath(dir string) string { return filepath.Join(dir, modulesDir, "modules.json") }

// Dirs gives the directories of the modules that are installed in dir.
func Dirs(dir string) ([]string, error) {
	installed, err := disk.ReadJSON[manifest](manifestPath(dir))
	var dirs []string
	for _, module := range installed.Modules {
		dirs = append(dirs, filepath.Join(dir, module.Dir))
	}
	return dirs, err
}

// Fetcher installs a root module's modules, and fetches a pinned one only once.
type Fetcher struct {
	Cache *cache.Cache
	// Repo keeps a private module from repositories whose credentials could not fetch it.
	Repo   string
	Engine stack.Engine
	Dir    string
	// Get has the engine fetch what is missing.
	Get func() error
}

// Fetch gives the directory its own copy of every module, since plans write beside them.
func (f Fetcher) Fetch(ctx context.Context) error {
	missing, err := f.restore(ctx)
	if err != nil {
		return err
	}
	if !missing {
		return f.Get()
	}
	turn, err := f.Cache.Lock(ctx, "modules/"+f.Repo)
	if err != nil {
		return err
	}
	defer turn.Release()
	if missing, err = f.restore(ctx); err != nil {
		return err
	}
	if !missing {
		turn.Release()
	}
	if err := f.Get(); err != nil {
		return err
	}
	return f.keep(ctx)
}

func (f Fetcher) entry(c call) string {
	return filepath.Join(StoreOf(f.Repo), fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{string(f.Engine), c.source, c.version}))))
}

// StoreOf gives the directory of a repository's modules, from the data directory.
func StoreOf(repo string) string {
	return filepath.Join("modules", fmt.Sprintf("%.16x", sha256.Sum256([]byte(repo))))
}

// walk visits the calls below a module; visit gives the directory of each that it wants followed.
func (f Fetcher) walk(parent record, visit func(c call, key string, parent record) (*record, error)) error {
	if strings.Count(parent.Key, ".") > maxDepth {
		return nil
	}
	for _, c := range callsIn(filepath.Join(f.Dir, parent.Dir), f.Engine) {
		child, err := visit(c, strings.TrimPrefix(parent.Key+"."+c.name, "."), parent)
		if err == nil && child != nil {
			err = f.walk(*child, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restore installs what the cache has, and reports whether it lacks a pinned module.
func (f Fetcher) restore(ctx context.Context) (missing bool, err error) {
	if err := wipe.Dir(filepath.Join(f.Dir, modulesDir)); err != nil {
		return false, err
	}
	installed := manifest{Modules: []record{{Dir: "."}}}
	err = f.walk(installed.Modules[0], func(c call, key string, parent record) (*record, error) {
		var module record
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case c.local():
			// The engine forgets all below a module that the manifest lacks.
			module = record{Key: key, Source: localSource(c.source), Dir: path.Join(parent.Dir, c.source)}
		case c.pinned():
			found, err := f.Cache.Use(ctx, f.entry(c))
			if missing = missing || !found; !found || err != nil {
				return nil, err
			}
			if module, err = f.copyOut(f.Cache.Path(f.entry(c)), key); err != nil {
				return nil, err
			}
		default:
			return nil, nil
		}
		installed.Modules = append(installed.Modules, module)
		return &module, nil
	})
	if err != nil {
		return false, err
	}
	return missing, errors.Join(os.MkdirAll(filepath.Join(f.Dir, modulesDir), 0o700), disk.WriteJSON(manifestPath(f.Dir), installed))
}

// localSource spells a path as the engine does.
func localSource(source string) string {
	if source = path.Clean(source); source == ".." || source == "." {
		return source + "/"
	} else if !strings.HasPrefix(source, "../") {
		return "./" + source
	}
	return source
}

func (f Fetcher) copyOut(entry, key string) (record, error) {
	module, err := disk.ReadJSON[record](filepath.Join(entry, recordFile))
	if err != nil {
		return module, err
	}
	module.Key, module.Dir = key, path.Join(modulesDir, key, module.Dir)
	return module, os.CopyFS(filepath.Join(f.Dir, modulesDir, key), os.DirFS(filepath.Join(entry, filesDir)))
}

// keep stores the pinned modules that the engine has just fetched, before any plan can write to them.
func (f Fetcher) keep(ctx context.Context) error {
	installed, err := disk.ReadJSON[manifest](manifestPath(f.Dir))
	if err != nil {
		return err
	}
	return f.walk(record{Dir: "."}, func(c call, key string, _ record) (*record, error) {
		at := slices.IndexFunc(installed.Modules, func(module record) bool { return module.Key == key })
		if at < 0 {
			return nil, nil
		}
		module, top := installed.Modules[at], path.Join(modulesDir, key)
		within, err := filepath.Rel(top, module.Dir)
		if err == nil && c.pinned() && filepath.IsLocal(within) {
			_, err = f.Cache.Get(ctx, f.entry(c), func(entry string) error {
				return errors.Join(
					disk.WriteJSON(filepath.Join(entry, recordFile), record{Source: module.Source, Version: module.Version, Dir: within}),
					os.CopyFS(filepath.Join(entry, filesDir), os.DirFS(filepath.Join(f.Dir, top))))
			})
		}
		return &module, err
	})
}
