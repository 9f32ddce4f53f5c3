package checkout

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice/sluice/executor/internal/disk"
)

// The survey goes by text, and errs towards a full copy: it follows the few forms
// of path whose starting point is certain, and gives up at any other way out.
var (
	codeFile = regexp.MustCompile(`\.(tf|tofu)(\.json)?$`)
	// The groups are what the path starts from, its literal part, and what ends that.
	certainPath = regexp.MustCompile(`(\bsource"?\s*[=:]\s*"|\b(?:template)?file\w*\(\s*"|"\$\{path\.(?:module|root)\}/)([^"$%\\*?\[{\n]+)(.?)`)
	parentStep  = regexp.MustCompile(`(?:^|[^.\w])\.\.(?:[^.\w]|$)`)
	harmlessUse = regexp.MustCompile(`\$\{path\.(?:module|root)\}/|fileset\(\s*path\.(?:module|root)\s*,|basename\((?:abspath\()?path\.\w+\)`)
	computedWay = regexp.MustCompile(`\b(?:dirname|abspath)\s*\(|\bpath\.(?:module|root|cwd)\b`)
	// A program can look anywhere, and can hide that a write failed.
	runsProgram = regexp.MustCompile(`\b(?:data|ephemeral)\s+"?(?:\w+_)?(?:external|shell|exec|command|script|git)(?:_\w+)?\b|"(?:external|shell_script)"\s*:`)
)

// Reach is the part of a tree in which a stack could tell a link from a file.
type Reach struct {
	// copied are files and whole directories; passed are the directories on the way.
	copied, passed map[string]bool
}

// Climbs reports whether a text may hold a path that leads to a parent directory.
func Climbs(text string) bool { return strings.Contains(text, "..") && parentStep.MatchString(text) }

// Survey finds the reach of the stack in dir, which is also given the named
// files. The error says why only a full copy is safe.
func (t Tree) Survey(dir string, files []string) (Reach, error) {
	s := survey{tree: t, stack: filepath.Clean(dir), Reach: Reach{copied: map[string]bool{}, passed: map[string]bool{}}}
	err := s.follow(".", dir)
	for _, name := range files {
		if err == nil {
			err = s.follow(s.stack, name)
		}
	}
	return s.Reach, err
}

type survey struct {
	Reach
	tree  Tree
	stack string
}

// follow goes step by step, since a ".." after a link would land in the tree.
func (s survey) follow(from, path string) error {
	if filepath.IsAbs(path) {
		return nil
	}
	at := from
	for step := range strings.SplitSeq(path, "/") {
		s.passed[at] = true
		if at = filepath.Join(at, step); !filepath.IsLocal(at) {
			return fmt.Errorf("%q leaves the repository", path)
		}
		switch info, err := os.Lstat(s.tree.path(at)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("%s is a symlink", at)
		}
	}
	if at == "." {
		return errors.New("the stack reaches the repository's root")
	}
	return s.include(at)
}

func (s survey) include(name string) error {
	for above := name; above != "."; above = filepath.Dir(above) {
		if s.copied[above] {
			return nil
		}
	}
	s.copied[name] = true
	return fs.WalkDir(os.DirFS(string(s.tree)), name, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.IsDir():
			return err
		case !entry.Type().IsRegular():
			return fmt.Errorf("%s is a symlink", name)
		}
		return s.read(name)
	})
}

// read looks at data as well as code, since a path can come from any file.
func (s survey) read(name string) error {
	if strings.HasSuffix(name, ".md") || filepath.Base(name) == ".git" {
		return nil
	}
	file, err := os.Open(s.tree.path(name))
	if err != nil {
		return err
	}
	defer file.Close()
	// This stops early in a large binary file, such as an LFS object.
	text, err := bufio.NewReader(file).ReadString(0)
	if !errors.Is(err, io.EOF) {
		return err
	}
	if codeFile.MatchString(name) {
		for _, match := range certainPath.FindAllStringSubmatch(text, -1) {
			if err := s.followCertain(filepath.Dir(name), match[1], match[2], match[3] == `"`); err != nil {
				return err
			}
		}
		text = withoutCertainPaths(text)
	}
	if isUncertain(text) {
		return fmt.Errorf("%s may reach any file", name)
	}
	return nil
}

func (s survey) followCertain(module, start, path string, whole bool) error {
	if !strings.Contains(path, "..") {
		return nil
	}
	if !whole && filepath.Base(path) != ".." {
		path, _ = filepath.Split(path)
	}
	switch {
	case strings.Contains(start, "path.module"):
		return s.follow(module, path)
	case strings.HasPrefix(start, "source"):
		// A module's source starts from its caller, and a resource's from the stack.
		if err := s.follow(module, path); err != nil {
			return err
		}
	}
	return s.follow(s.stack, path)
}

func withoutCertainPaths(code string) string { return certainPath.ReplaceAllString(code, `"$3`) }

func isUncertain(text string) bool {
	return Climbs(text) || runsProgram.MatchString(text) || computedWay.MatchString(harmlessUse.ReplaceAllString(text, " "))
}

type moduleManifest struct {
	Modules []struct{ Key, Dir string }
}

// SurveyFetched completes a Survey with the modules that init has fetched. The
// error says why only a full copy is safe.
func (s Stack) SurveyFetched() error {
	manifest, err := disk.ReadJSON[moduleManifest](filepath.Join(s.dir, ".terraform", "modules", "modules.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, module := range manifest.Modules {
		switch {
		case filepath.IsAbs(module.Dir):
			return fmt.Errorf("the module %s is at an absolute path", module.Key)
		case strings.HasPrefix(module.Dir, ".terraform/") && !staysPut(filepath.Join(s.dir, module.Dir)):
			return fmt.Errorf("the module %s may reach any file", module.Key)
		}
	}
	return err
}

// staysPut reports whether a module's code names no parent directory, but as a source.
func staysPut(dir string) bool {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !codeFile.MatchString(entry.Name()) {
			continue
		}
		code, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil || isUncertain(withoutCertainPaths(string(code))) {
			return false
		}
		for _, match := range certainPath.FindAllStringSubmatch(string(code), -1) {
			if !strings.HasPrefix(match[1], "source") && Climbs(match[2]) {
				return false
			}
		}
	}
	return err == nil
}
