package localplan

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/git"
)

// Every run gets its own copy of the files, so what git ignores is taken only
// up to these limits, which hold for each ignored file or directory.
const (
	maxIgnoredBytes = 32 << 20
	maxIgnoredFiles = 1000
)

// inventory is the work tree's files as a plan by hand would see them.
type inventory struct {
	files []string
	// leftOut are the git-ignored paths that are too large, or cannot be read.
	leftOut []string
}

// takeInventory adds to the files that git knows those that it ignores, such as
// local state and auto var files, and the contents of submodules.
func takeInventory(ctx context.Context, root string, known []git.File) (inventory, error) {
	modes, knownDirs := map[string]git.Mode{}, map[string]bool{".": true}
	for _, file := range known {
		modes[file.Path] = file.Mode
		for dir := path.Dir(file.Path); !knownDirs[dir]; dir = path.Dir(dir) {
			knownDirs[dir] = true
		}
	}
	var found inventory
	err := walk(root, ".", func(name string, entry fs.DirEntry) error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case entry.IsDir() && knownDirs[name]:
			return nil
		case !entry.IsDir() && modes[name] != "":
			found.files = append(found.files, name)
			return nil
		}
		unlimited := modes[name] == git.Submodule || entry.Name() == "terraform.tfstate.d" || strings.HasSuffix(name, ".tfstate")
		if files, ok := listIgnored(root, name, unlimited); ok {
			found.files = append(found.files, files...)
		} else {
			found.leftOut = append(found.leftOut, name)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return found, err
}

// listIgnored returns the files at or below start, if all can be read within the limits.
func listIgnored(root, start string, unlimited bool) (files []string, ok bool) {
	var size int64
	fits := true
	err := walk(root, start, func(name string, entry fs.DirEntry) error {
		if entry.Type().IsRegular() {
			info, err := readableInfo(filepath.Join(root, name))
			if err != nil {
				return err
			}
			size += info.Size()
		}
		if !entry.IsDir() {
			files = append(files, name)
		}
		if fits = unlimited || size <= maxIgnoredBytes && len(files) <= maxIgnoredFiles; !fits {
			return fs.SkipAll
		}
		return nil
	})
	return files, fits && err == nil
}

func readableInfo(name string) (fs.FileInfo, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Stat()
}

// walk visits, by their paths from root, the directories, files and links at or
// below start that a run has a use for.
func walk(root, start string, visit func(name string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(filepath.Join(root, start), func(full string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(root, full)
		if err != nil {
			return err
		}
		isToolsOwn := name != "." && slices.Contains([]string{".git", ".terraform", ".terragrunt-cache"}, entry.Name())
		switch {
		case isToolsOwn && entry.IsDir():
			return fs.SkipDir
		case isToolsOwn, entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			return nil
		}
		return visit(name, entry)
	})
}
