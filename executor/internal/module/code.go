package module

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sluice/sluice/internal/stack"
)

// maxText is the size up to which a file is searched for the paths of the run.
const maxText = 1 << 20

// Fetched returns a digest of each package that the engine has fetched for dir. A
// module can read any file of its package, so all count. A package that only links
// to the checkout is the stack's own code.
func Fetched(dir, checkout string) ([]stack.Code, error) {
	installed := filepath.Join(dir, ".terraform", "modules")
	entries, err := os.ReadDir(installed)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var modules []stack.Code
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			continue
		}
		top, err := filepath.EvalSymlinks(filepath.Join(installed, entry.Name()))
		if err != nil {
			return nil, err
		}
		if !entry.IsDir() && strings.HasPrefix(top+"/", checkout+"/") {
			continue
		}
		files, err := ListFiles(top, func(string) bool { return false })
		if err != nil {
			return nil, err
		}
		digest, err := Digest(top, files, nil)
		if err != nil {
			return nil, err
		}
		modules = append(modules, stack.Code{Name: "module." + strings.ReplaceAll(entry.Name(), ".", ".module."), Digest: digest})
	}
	return modules, nil
}

// ListFiles returns the files and links under top, in order. It leaves out git's own
// files, and each file or directory whose relative path skip picks.
func ListFiles(top string, skip func(name string) bool) (names []string, err error) {
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == top {
			return err
		}
		name := strings.TrimPrefix(path, top+"/")
		switch skipped := entry.Name() == ".git" || skip(name); {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case !skipped && !entry.IsDir():
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// Digest is of the names, contents and executable bits of those of the files that
// exist. The places are the run's own directories, which do not count where a file names them.
func Digest(top string, names, places []string) (string, error) {
	all := sha256.New()
	for _, name := range names {
		path := filepath.Join(top, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			continue
		}
		if err != nil {
			return "", err
		}
		content := sha256.New()
		if err := copyContent(content, path, info, places); err != nil {
			return "", err
		}
		executable := info.Mode().IsRegular() && info.Mode()&0o100 != 0
		fmt.Fprintf(all, "%q %s %t %x\n", name, info.Mode().Type(), executable, content.Sum(nil))
	}
	return fmt.Sprintf("%x", all.Sum(nil)), nil
}

func copyContent(to io.Writer, path string, info fs.FileInfo, places []string) (err error) {
	var text []byte
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		var target string
		target, err = os.Readlink(path)
		text = []byte(target)
	case !info.Mode().IsRegular():
	case info.Size() <= maxText:
		text, err = os.ReadFile(path)
	default:
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(to, file)
		return err
	}
	if err != nil {
		return err
	}
	for i, place := range places {
		text = bytes.ReplaceAll(text, []byte(place), []byte{0, byte(i)})
	}
	_, err = to.Write(text)
	return err
}
