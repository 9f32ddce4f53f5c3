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

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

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

// Dirs returns the directories of the modules that are installed in dir.
func Dirs(dir string) ([]string, error) {
	installed, err := disk.ReadJSON[manifest](manifestPath(dir))
	var dirs []string
	for _, module := range installed.Modules {
		dirs = append(dirs, filepath.Join(dir, module.Dir))
	}
	return dirs, err
}

// Restorer installs a root module's pinned modules from the cache, and leaves the others to the engine.
//
// A module that the cache lacks is fetched alone, in a directory that has nothing of the repository in it.
type Restorer struct {
	Cache *cache.Cache
	// Repo keeps a private module from repositories whose credentials could not fetch it.
	Repo string
	// Scope is the same for runs that may share entries.
	Scope  string
	Engine stack.Engine
	Dir    string
	// Spare is a directory to fetch in, which need not exist.
	Spare string
	// Get has the engine fetch what it can for a root module.
	Get func(dir string) error
}

func (f Restorer) entry(c call) string {
	return filepath.Join(StoreOf(f.Repo), fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{f.Scope, string(f.Engine), c.source, c.version}))))
}

// StoreOf returns the directory of a repository's modules, from the data directory.
func StoreOf(repo string) string {
	return filepath.Join("modules", fmt.Sprintf("%.16x", sha256.Sum256([]byte(repo))))
}

// walk visits the calls below a module; visit returns the directory of each that it wants followed.
func (f Restorer) walk(parent record, visit func(c call, key string, parent record) (*record, error)) error {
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

// Restore gives the directory its own copy of each, since plans write beside their modules.
func (f Restorer) Restore(ctx context.Context) error {
	if err := wipe.Dir(filepath.Join(f.Dir, modulesDir)); err != nil {
		return err
	}
	installed := manifest{Modules: []record{{Dir: "."}}}
	err := f.walk(installed.Modules[0], func(c call, key string, parent record) (*record, error) {
		var module record
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case c.local():
			// The engine forgets all below a module that the manifest lacks.
			module = record{Key: key, Source: localSource(c.source), Dir: path.Join(parent.Dir, c.source)}
		case c.pinned():
			entry, err := f.Cache.Get(ctx, f.entry(c), func(entry string) error { return f.fill(entry, c) })
			if errors.Is(err, errNotFetched) {
				return nil, nil
			}
			if err == nil {
				module, err = f.copyOut(entry, key)
			}
			if err != nil {
				return nil, err
			}
		default:
			return nil, nil
		}
		installed.Modules = append(installed.Modules, module)
		return &module, nil
	})
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Join(f.Dir, modulesDir), 0o700), disk.WriteJSON(manifestPath(f.Dir), installed))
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

func (f Restorer) copyOut(entry, key string) (record, error) {
	module, err := disk.ReadJSON[record](filepath.Join(entry, recordFile))
	if err != nil {
		return module, err
	}
	module.Key, module.Dir = key, path.Join(modulesDir, key, module.Dir)
	return module, os.CopyFS(filepath.Join(f.Dir, modulesDir, key), os.DirFS(filepath.Join(entry, filesDir)))
}

var errNotFetched = errors.New("the engine did not fetch what the call is pinned to")

func (f Restorer) fill(entry string, c call) error {
	const key = "wanted"
	code := hclwrite.NewEmptyFile()
	block := code.Body().AppendNewBlock("module", []string{key}).Body()
	block.SetAttributeValue("source", cty.StringVal(c.source))
	if c.version != "" {
		block.SetAttributeValue("version", cty.StringVal(c.version))
	}
	defer func() { _ = wipe.Dir(f.Spare) }()
	if err := errors.Join(wipe.Dir(f.Spare), disk.PutFile(filepath.Join(f.Spare, "main.tf"), code.Bytes())); err != nil {
		return err
	}
	if err := f.Get(f.Spare); err != nil {
		return err
	}
	// The engine lists what it has fetched, even if it then misses the call's arguments.
	installed, _ := disk.ReadJSON[manifest](manifestPath(f.Spare))
	at := slices.IndexFunc(installed.Modules, func(module record) bool { return module.Key == key })
	if at < 0 {
		return errNotFetched
	}
	module, top := installed.Modules[at], path.Join(modulesDir, key)
	within, err := filepath.Rel(top, module.Dir)
	if err != nil || !filepath.IsLocal(within) {
		return errNotFetched
	}
	// A branch or a tag can be named like a commit.
	if commit := c.commit(); commit != "" {
		if head, _ := os.ReadFile(filepath.Join(f.Spare, top, ".git", "HEAD")); strings.TrimSpace(string(head)) != commit {
			return errNotFetched
		}
	}
	return errors.Join(
		disk.WriteJSON(filepath.Join(entry, recordFile), record{Source: module.Source, Version: module.Version, Dir: within}),
		os.CopyFS(filepath.Join(entry, filesDir), os.DirFS(filepath.Join(f.Spare, top))))
}
