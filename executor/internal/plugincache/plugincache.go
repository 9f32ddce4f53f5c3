// Package plugincache lets runs share the operator's plugin cache although the
// engines rewrite its entries in place, under other runs that are using them.
//
// Each run has a cache of its own. Entries that the engine will accept as they
// are get linked into it, and new ones are renamed into the shared cache.
package plugincache

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/internal/stack"
)

const (
	// Variable names the cache to the engines.
	Variable = "TF_PLUGIN_CACHE_DIR"
	platform = runtime.GOOS + "_" + runtime.GOARCH
)

// The CLI configuration is in HCL 1, or in JSON.
var cacheSetting = regexp.MustCompile(`(?m)(?:^|[{,])\s*"?plugin_cache_dir"?\s*[=:]\s*"([^"]+)"`)

// Cache is one run's plugin cache.
type Cache struct {
	own string
	// shared is empty if the operator has no cache.
	shared string
}

// Use makes own the plugin cache of this process's children, and links into it
// the shared entries that the lock file of the stack in dir vouches for.
func Use(own, dir string, engine stack.Engine) (Cache, error) {
	c := Cache{own: own, shared: cmp.Or(os.Getenv(Variable), configured(engine))}
	// The variable wins over any configuration file, even one that configured has missed.
	if err := errors.Join(os.MkdirAll(own, 0o700), os.Setenv(Variable, own)); err != nil || c.shared == "" {
		return c, err
	}
	var err error
	if c.shared, err = filepath.Abs(c.shared); err != nil {
		return c, err
	}
	for _, provider := range readLockFile(dir) {
		entry := filepath.Join(provider.address, provider.version, platform)
		if !filepath.IsLocal(entry) || !provider.matches(filepath.Join(c.shared, entry)) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(filepath.Join(own, entry)), 0o700); err != nil {
			return c, err
		}
		if err := c.link(entry); err != nil && !errors.Is(err, fs.ErrExist) {
			return c, err
		}
	}
	return c, nil
}

func (c Cache) link(entry string) error {
	return os.Symlink(filepath.Join(c.shared, entry), filepath.Join(c.own, entry))
}

// Publish moves the providers that init installed to the shared cache, unless
// it has them. It is for after the last init.
func (c Cache) Publish() error {
	if c.shared == "" {
		return nil
	}
	entries, err := fs.Glob(os.DirFS(c.own), "*/*/*/*/"+platform)
	errs := []error{err}
	for _, entry := range entries {
		// A link leads to the shared cache or to an unpacked mirror.
		if info, err := os.Lstat(filepath.Join(c.own, entry)); err == nil && info.IsDir() {
			errs = append(errs, c.publish(entry))
		}
	}
	return errors.Join(errs...)
}

func (c Cache) publish(entry string) error {
	from, to := filepath.Join(c.own, entry), filepath.Join(c.shared, entry)
	if disk.Exists(to) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if os.Rename(from, to) == nil {
		return c.link(entry)
	}
	// The cache is on another file system, or another run was quicker.
	if disk.Exists(to) {
		return nil
	}
	aside, err := os.MkdirTemp(c.shared, ".sluice-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(aside)
	copied := filepath.Join(aside, platform)
	if err := os.CopyFS(copied, os.DirFS(from)); err != nil {
		return err
	}
	if err := os.Rename(copied, to); err != nil && !disk.Exists(to) {
		return err
	}
	return nil
}

// configured gives the cache that the engine's CLI configuration names.
func configured(engine stack.Engine) string {
	files := []string{os.Getenv("TF_CLI_CONFIG_FILE")}
	if home := os.Getenv("HOME"); files[0] == "" {
		files, _ = filepath.Glob(filepath.Join(home, ".terraform.d", "*.tfrc"))
		files = append([]string{filepath.Join(home, "."+string(engine)+"rc"), filepath.Join(home, ".terraformrc")}, files...)
	}
	for _, file := range files {
		text, _ := os.ReadFile(file) // The engine reports a file that it cannot read.
		if match := cacheSetting.FindSubmatch(text); match != nil {
			return os.ExpandEnv(string(match[1]))
		}
	}
	return ""
}
