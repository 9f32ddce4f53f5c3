package git

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	modulesFile    = ".gitmodules"
	attributesFile = ".gitattributes"
	// maxSettingsSize bounds those two and .lfsconfig, which are read whole.
	maxSettingsSize = 16 << 20
)

// Contents says how a complete commit came about: one that has the files of its
// submodules and the objects of its LFS pointers in its own tree. It is kept in
// the commit's message, and so goes wherever the commit does. Any other commit
// has the zero value.
type Contents struct {
	// Source is the commit that was completed.
	Source string
	// Submodules include nested and missing ones. Each comes before those inside it.
	Submodules []Link
	Missing    []Missing
}

// Link is a submodule's place and commit.
type Link struct {
	Path, Commit string
	// gitDir is where git would keep its repository, below .git, and object is
	// the commit's own text. A run's checkout makes a repository of the two.
	gitDir, object string
}

// Missing is a submodule that has been left empty, or an LFS file that has been left a pointer.
type Missing struct {
	Path string
	// Problem is a line that names the path, the cause and a next step.
	Problem string
}

// InSubmodule reports whether a path is a submodule's, or inside one.
func (c Contents) InSubmodule(name string) bool {
	return slices.ContainsFunc(c.Submodules, func(link Link) bool { return isAtOrBelow(name, link.Path) })
}

// WithSubmodules returns files, and after them the entries of the submodules that they are in.
func (c Contents) WithSubmodules(files []File) []File {
	all := slices.Clip(files)
	for _, link := range c.Submodules {
		if slices.ContainsFunc(files, func(f File) bool { return f.Path != link.Path && isAtOrBelow(f.Path, link.Path) }) {
			all = append(all, File{Path: link.Path, Mode: Submodule, ID: link.Commit})
		}
	}
	return all
}

// Problem returns why a path is missing, itself or with its submodule, or else "".
func (c Contents) Problem(name string) string {
	for _, missing := range c.Missing {
		if isAtOrBelow(name, missing.Path) {
			return missing.Problem
		}
	}
	return ""
}

func isAtOrBelow(name, dir string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return found && (rest == "" || rest[0] == '/')
}

// Go's quoting, unlike JSON's, keeps a path that is not UTF-8. The executor reads submoduleTrailer too.
const (
	sourceTrailer    = "Sluice-Source: %s\n"
	submoduleTrailer = "Sluice-Submodule: %s %q %q %q\n"
	missingTrailer   = "Sluice-Missing: %q %q\n"
)

func (c Contents) message(subject string) string {
	if c.Source == "" {
		return subject
	}
	text := fmt.Appendf([]byte(subject+"\n\n"), sourceTrailer, c.Source)
	for _, link := range c.Submodules {
		text = fmt.Appendf(text, submoduleTrailer, link.Commit, link.Path, link.gitDir, link.object)
	}
	for _, missing := range c.Missing {
		text = fmt.Appendf(text, missingTrailer, missing.Path, missing.Problem)
	}
	return strings.TrimSuffix(string(text), "\n")
}

func parseContents(commit string) (c Contents) {
	for line := range strings.Lines(commit) {
		var source string
		var link Link
		var missing Missing
		if _, err := fmt.Sscanf(line, sourceTrailer, &source); err == nil {
			c.Source = source
		} else if _, err := fmt.Sscanf(line, submoduleTrailer, &link.Commit, &link.Path, &link.gitDir, &link.object); err == nil {
			c.Submodules = append(c.Submodules, link)
		} else if _, err := fmt.Sscanf(line, missingTrailer, &missing.Path, &missing.Problem); err == nil {
			c.Missing = append(c.Missing, missing)
		}
	}
	return c
}

// objectKey is an object of one repository.
type objectKey struct{ dir, id string }

// These keep a commit with no submodule and no LFS file from costing any call
// to git but the listing that discovery needs anyway.
var (
	listings    = newCache[objectKey, []File](16)
	referrers   = newCache[objectKey, bool](8192)
	lfsMentions = newCache[string, bool](8192)
	described   = newCache[objectKey, Contents](256)

	fullID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	// New fails only for a size below one.
	cache, _ := lru.New[K, V](size)
	return cache
}

// remembered asks for the same object only once. A name that can move is always asked for.
func remembered[V any](cache *lru.Cache[objectKey, V], key objectKey, ask func() (V, error)) (V, error) {
	if value, ok := cache.Get(key); ok {
		return value, nil
	}
	value, err := ask()
	if err == nil && fullID.MatchString(key.id) {
		cache.Add(key, value)
	}
	return value, err
}

// Contents describes a commit. Its author cannot forge that: a message counts
// only in a commit for which Complete returns one of its own.
func (r *Repo) Contents(ctx context.Context, commit string) (Contents, error) {
	if refers, err := r.refersElsewhere(ctx, commit); err != nil || !refers {
		return Contents{}, err
	}
	return remembered(described, objectKey{r.dir, commit}, func() (Contents, error) {
		objects, err := r.Blobs(ctx, commit)
		if err != nil {
			return Contents{}, err
		}
		return parseContents(string(objects[0])), nil
	})
}

// refersElsewhere reports whether a commit or tree may have submodules or LFS files.
func (r *Repo) refersElsewhere(ctx context.Context, tree string) (bool, error) {
	return remembered(referrers, objectKey{r.dir, tree}, func() (bool, error) {
		files, err := r.Files(ctx, tree)
		if err != nil || slices.ContainsFunc(files, func(f File) bool { return f.Mode == Submodule || f.Path == modulesFile }) {
			return true, err
		}
		var unread []string
		for _, file := range attributeFiles(files) {
			if mentions, known := lfsMentions.Get(file.ID); mentions || file.Size > maxSettingsSize {
				return true, nil
			} else if !known {
				unread = append(unread, file.ID)
			}
		}
		blobs, err := r.Blobs(ctx, unread...)
		found := false
		for i, blob := range blobs {
			mentions := bytes.Contains(blob, []byte("filter=lfs"))
			lfsMentions.Add(unread[i], mentions)
			found = found || mentions
		}
		return found, err
	})
}

func attributeFiles(files []File) (found []File) {
	for _, file := range files {
		if path.Base(file.Path) == attributesFile && file.isRegular() {
			found = append(found, file)
		}
	}
	return found
}
