package git

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

type files = forgetest.Files

const inLFS = "*.bin filter=lfs -text\n"

// site is a forge whose credential is for the repositories that are not named "secret".
type site struct {
	*testing.T
	world   forgetest.World
	top     forgetest.Repo
	mirror  *Repo
	fetcher *Fetcher
	retry   time.Time
}

func newSite(t *testing.T) *site {
	s := &site{T: t, world: must(forgetest.NewGitHub(t.TempDir()))(t), mirror: newMirror(t), fetcher: NewFetcher()}
	t.Cleanup(func() { _ = s.world.Close() })
	s.top, _ = s.repo("infra", false, nil)
	return s
}

func (s *site) repo(name string, public bool, content files, objects ...string) (forgetest.Repo, string) {
	repo := must(s.world.NewRepo(s.Context(), forgetest.RepoOptions{Name: name, Public: public, Files: files{"README": name}}))(s.T)
	s.store(repo, objects...)
	return repo, forgetest.Submodule(must(repo.Push(s.Context(), "main", content))(s.T))
}

func (s *site) store(repo forgetest.Repo, objects ...string) {
	for _, object := range objects {
		if err := forgetest.PushObject(s.Context(), repo, object); err != nil {
			s.Fatal(err)
		}
	}
}

func (s *site) url(name string) string { return s.world.Account().URL + "/acme/" + name }

func (s *site) remote(address string) vcs.Remote {
	return vcs.Remote{URL: address, User: "bot", Password: secret.Value(s.world.Account().Token)}
}

func (s *site) push(change files) string {
	must(s.top.Push(s.Context(), "main", change))(s.T)
	return must(s.mirror.Fetch(s.Context(), s.remote(s.url("infra.git")), mainRef))(s.T)[0]
}

func (s *site) complete(commit string) string {
	s.Helper()
	return must(s.fetcher.Complete(s.Context(), s.mirror, commit, Origin{
		Remote: func(context.Context) (vcs.Remote, error) { return s.remote(s.url("infra.git")), nil },
		Access: func(_ context.Context, address url.URL) (Access, error) {
			if !strings.HasPrefix(address.String(), s.url("")) || strings.Contains(address.Path, "secret") {
				return Access{}, nil
			}
			return Access{Remote: s.remote(strings.TrimSuffix(address.String(), ".git") + ".git")}, nil
		},
		RetryBefore: s.retry,
	}))(s.T)
}

// want compares files' contents, and the missing paths with a part of each one's problem.
func (s *site) want(commit string, content, missing files) {
	s.Helper()
	for name, want := range content {
		equal(s.T, string(must(s.mirror.Blobs(s.Context(), commit+":"+name))(s.T)[0]), want)
	}
	contents := must(s.mirror.Contents(s.Context(), commit))(s.T)
	if len(contents.Missing) != len(missing) {
		s.Errorf("missing are %q, want %q", contents.Missing, missing)
	}
	for name, want := range missing {
		if got := contents.Problem(name); !strings.Contains(got, want) || !strings.Contains(got, name) {
			s.Errorf("the problem of %s is %q, want %q in it", name, got, want)
		}
	}
}

func modules(pathsAndURLs ...string) (text string) {
	for i := 0; i < len(pathsAndURLs); i += 2 {
		text += fmt.Sprintf("[submodule \"name of %s\"]\n\tpath = %[1]s\n\turl = %s\n", pathsAndURLs[i], pathsAndURLs[i+1])
	}
	return text
}

func TestCompleteAddsNestedSubmodulesAndObjectsOnce(t *testing.T) {
	s := newSite(t)
	_, inner := s.repo("inner", false, files{".gitattributes": inLFS, "x.bin": forgetest.Pointer("inner's")}, "inner's")
	// Only its own attributes hold for a submodule's files.
	lib, link := s.repo("lib", false, files{".gitmodules": modules("in", "../inner"), "in": inner, "y.bin": forgetest.Pointer("not in LFS")})
	must(lib.ForcePush(t.Context(), "side", files{"z": "on no branch"}))(t)
	dangling := forgetest.Submodule(must(lib.Push(t.Context(), "side", nil))(t))
	must(lib.ForcePush(t.Context(), "side", files{"z": "later"}))(t)
	s.store(s.top, "top's", "nested")
	raw := s.push(files{
		".gitmodules":   "\ufeff" + strings.ReplaceAll(modules("vendor/my lib", "../lib.git", "old", s.url("lib")), "\n", "\r\n"),
		"vendor/my lib": link, "old": dangling,
		".gitattributes": "\ufeff*.bin filter=lfs -text\r\n", "a.bin": forgetest.Pointer("top's"), "same.bin": forgetest.Pointer("top's"), "plain.bin": "committed as it is",
		"d/.gitattributes": "*.bin !filter\n*.dat filter=lfs\n", "d/b.bin": forgetest.Pointer("top's"), "d/c.dat": forgetest.Pointer("nested"),
	})
	commit := s.complete(raw)
	s.want(commit, files{
		"vendor/my lib/in/x.bin": "inner's", "vendor/my lib/y.bin": forgetest.Pointer("not in LFS"), "old/z": "on no branch",
		"a.bin": "top's", "same.bin": "top's", "plain.bin": "committed as it is", "d/b.bin": forgetest.Pointer("top's"), "d/c.dat": "nested",
	}, nil)
	contents := must(s.mirror.Contents(t.Context(), commit))(t)
	equal(t, contents.Source, raw)
	equal(t, len(contents.Submodules), 4)
	generated := must(s.mirror.Derive(t.Context(), commit, []FileChange{{Path: "new"}}))(t)
	equal(t, must(s.mirror.Contents(t.Context(), generated))(t).message(""), contents.message(""))

	next := s.push(files{"unrelated": ""})
	s.world.(forgetest.Faults).RefuseFetches(true)
	s.fetcher = NewFetcher()
	equal(t, s.complete(raw), commit)
	equal(t, paths(must(s.mirror.Diff(t.Context(), commit, s.complete(next)))(t)), []string{"unrelated"})

	// Another machine comes to the same commit.
	s.world.(forgetest.Faults).RefuseFetches(false)
	s.mirror = newMirror(t)
	s.push(nil)
	equal(t, s.complete(raw), commit)
}

func paths(edits []Edit) (names []string) {
	for _, edit := range edits {
		names = append(names, edit.Path)
	}
	return names
}

func TestAnOrdinaryCommitCostsNoCallToGit(t *testing.T) {
	s := newSite(t)
	s.complete(s.push(files{".gitattributes": "* text=auto\n"}))
	commit := s.push(files{"a": forgetest.Pointer("has no filter")})
	must(s.mirror.Files(t.Context(), commit))(t)
	t.Setenv("PATH", "")
	equal(t, s.complete(commit), commit)
	s.want(commit, nil, nil)
}

func TestAMessageCannotPassForContents(t *testing.T) {
	c := gittest.New(t)
	c.Commit(gittest.Files{"app/main.tf": ""})
	forged := Contents{Source: "x", Submodules: []Link{{Path: "app", Commit: "x"}}}.message("Forged")
	repo := must(Open(t.Context(), c.Dir))(t)
	for _, more := range []gittest.Files{nil, {".gitmodules": ""}} {
		c.Commit(more)
		c.Git("commit", "--amend", "--allow-empty", "-m", forged)
		snapshot := must(repo.Snapshot(t.Context()))(t)
		defer snapshot.Close()
		commit := must(snapshot.Complete(t.Context(), c.Git("rev-parse", "HEAD")))(t)
		equal(t, must(snapshot.Repo.Contents(t.Context(), commit))(t).InSubmodule("app"), false)
	}
}

func TestWhatCannotBeFetchedIsNamed(t *testing.T) {
	s := newSite(t)
	_, private := s.repo("secret", false, files{"a": "a"})
	_, public := s.repo("secret-but-public", true, files{"a": "public"})
	_, lib := s.repo("lib", false, files{"a": "a"})
	local := gittest.New(t)
	onDisk := forgetest.Submodule(local.Commit(gittest.Files{"a": "a"}))
	var logins atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			logins.Add(1)
		}
		if strings.HasPrefix(r.URL.Path, "/redirect") {
			http.Redirect(w, r, s.url("lib.git/info/refs?"+r.URL.RawQuery), http.StatusFound)
			return
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		http.Error(w, "an internal page", http.StatusUnauthorized)
	}))
	defer other.Close()

	commit := s.complete(s.push(files{
		".gitmodules": modules("a", "../lib.git", "public", "../secret-but-public.git", "private", "../lib.git/../secret.git", "cached", "../secret.git",
			"other", other.URL+"/lib.git", "redirect", other.URL+"/redirect.git", "unpushed", "../lib.git",
			"file", "file://"+local.Dir, "path", local.Dir, "helper", "ext::true", "skipped", "../lib.git") + "\tupdate = none\n",
		"a": lib, "public": public, "private": private, "cached": lib, "other": lib, "redirect": lib, "unpushed": onDisk,
		"file": onDisk, "path": onDisk, "helper": onDisk, "skipped": lib, "unnamed": lib,
		".lfsconfig": "[lfs]\nurl = " + other.URL + "/lfs\nfetchexclude = media/, *.big.bin\n", ".gitattributes": inLFS,
		"x.bin": forgetest.Pointer("x"), "media/y.bin": forgetest.Pointer("y"), "d/z.big.bin": forgetest.Pointer("z"), "damaged.bin": forgetest.Pointer("x")[:60],
	}))
	s.want(commit, files{"a/a": "a", "public/a": "public"}, files{
		"private": "it is private", "cached": "it is private", "other": "without a credential", "redirect": "it is private", "unpushed": "has no commit",
		"file": "not a server's", "path": "not a server's", "helper": "not a server's", "skipped": "update = none", "unnamed": "has no url",
		"x.bin": "answers 401", "media/y.bin": "fetchexclude", "d/z.big.bin": "fetchexclude", "damaged.bin": "damaged",
	})
	equal(t, logins.Load(), 0)
	if text := fmt.Sprint(must(s.mirror.Contents(t.Context(), commit))(t)); strings.Contains(text, "an internal page") {
		t.Errorf("a server's page is quoted: %s", text)
	}
	s.want(s.complete(s.push(files{".gitmodules": "[broken", ".lfsconfig": forgetest.Deleted, ".gitattributes": ""})), nil, files{
		"a": "bad config line", "public": "", "private": "", "cached": "", "other": "", "redirect": "", "unpushed": "", "file": "", "path": "", "helper": "", "skipped": "", "unnamed": "",
	})
}

func TestAnLFSConfigGetsWhatASubmoduleThereWould(t *testing.T) {
	s := newSite(t)
	s.repo("assets", false, nil, "shared")
	s.repo("secret", false, nil, "shared")
	from := func(name string) string {
		return s.complete(s.push(files{".gitattributes": inLFS, "x.bin": forgetest.Pointer("shared"), ".lfsconfig": "[lfs]\nurl = " + s.url(name+".git/info/lfs")}))
	}
	s.want(from("assets"), files{"x.bin": "shared"}, nil)
	s.want(from("secret"), nil, files{"x.bin": "answers 401"})
}

func TestAPasswordFollowsNoRedirect(t *testing.T) {
	s, o := newSite(t), newOrigin(t)
	link := forgetest.Submodule(o.Commit(gittest.Files{"a": "a"}))
	var followed atomic.Bool
	o.answer(func(w http.ResponseWriter, r *http.Request) {
		followed.Store(strings.HasPrefix(r.URL.Path, "/moved"))
		http.Redirect(w, r, "/moved.git/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
	})
	address := must(url.Parse(o.remote.URL))(t)
	address.User = url.UserPassword("bot", token)
	commit := s.complete(s.push(files{".gitmodules": modules("lib", address.String()), "lib": link}))
	s.want(commit, nil, files{"lib": "301"})
	equal(t, followed.Load(), false)
	equal(t, strings.Contains(must(s.mirror.Contents(t.Context(), commit))(t).Problem("lib"), "s3cret"), false)
}

func TestAFailureIsTriedAgainWhenAsked(t *testing.T) {
	s := newSite(t)
	_, lib := s.repo("lib", false, files{"a": "a"})
	s.store(s.top, "x")
	raw := s.push(files{".gitmodules": modules("lib", "../lib.git"), "lib": lib, ".gitattributes": inLFS, "x.bin": forgetest.Pointer("x")})
	s.world.(forgetest.Faults).RefuseFetches(true)
	failed := s.complete(raw)
	s.want(failed, nil, files{"lib": "503", "x.bin": "503"})
	s.world.(forgetest.Faults).RefuseFetches(false)
	equal(t, s.complete(raw), failed)
	s.retry = time.Now()
	s.want(s.complete(raw), files{"lib/a": "a", "x.bin": "x"}, nil)

	// What git has collected is fetched again.
	if err := s.mirror.Collect(t.Context(), time.Now().Add(time.Hour), func(string) bool { return true }); err != nil {
		t.Fatal(err)
	}
	equal(t, len(must(os.ReadDir(filepath.Join(s.mirror.dir, fetchedDir)))(t)), 0)
	s.fetcher = NewFetcher()
	s.want(s.complete(raw), files{"lib/a": "a", "x.bin": "x"}, nil)
}

func TestDepthAndSizeAreBounded(t *testing.T) {
	s := newSite(t)
	lib, link := s.repo("lib", false, files{"large": strings.Repeat("x", 2<<20)})
	large, deepest := link, "lib"
	for range maxDepth {
		link = forgetest.Submodule(must(lib.Push(t.Context(), "main", files{".gitmodules": modules("again", "./"), "again": link, "large": forgetest.Deleted}))(t))
		deepest += "/again"
	}
	s.store(s.top, "small")
	s.fetcher.maxBytes = 1 << 20
	s.want(s.complete(s.push(files{
		".gitmodules": modules("lib", "../lib.git", "large", "../lib.git"), "lib": link, "large": large,
		".gitattributes": inLFS, "a.bin": forgetest.Pointer(strings.Repeat("x", 1<<20)), "b.bin": forgetest.Pointer("small"),
	})), files{"b.bin": "small"}, files{deepest: "nested 8 deep", "large": "may come to", "a.bin": "may come to"})
}

func TestAMovedSubmoduleIsOneEdit(t *testing.T) {
	s := newSite(t)
	lib, link := s.repo("lib", false, files{"a": "1"})
	copied := s.complete(s.push(files{"lib/a": "1", "lib/gone": ""}))
	linked := s.complete(s.push(files{".gitmodules": modules("lib", "../lib.git"), "lib": link}))
	equal(t, paths(must(s.mirror.Diff(t.Context(), copied, linked))(t)), []string{".gitmodules", "lib", "lib/gone"})
	for _, change := range []files{nil, {"a": "2", "b": ""}} {
		next := must(lib.Push(t.Context(), "main", change))(t)
		moved := s.complete(s.push(files{"lib": forgetest.Submodule(next)}))
		equal(t, must(s.mirror.Diff(t.Context(), linked, moved))(t), []Edit{{Path: "lib", Patch: ":" + next}})
	}
}

func TestOuterAttributesConvertNothingThatWasAdded(t *testing.T) {
	s := newSite(t)
	_, lib := s.repo("lib", false, files{"a.txt": "a\n", ".gitattributes": "*.bat eol=crlf\n", "b.bat": "b\n"})
	s.store(s.top, "x\n")
	commit := s.complete(s.push(files{
		".gitmodules": modules("v/[lib]", "../lib.git"), "v/[lib]": lib,
		".gitattributes": "* text eol=crlf\n*.bin filter=lfs", "my x.bin": forgetest.Pointer("x\n"), "own.txt": "own\n",
	}))
	c := gittest.New(t)
	c.Git("clone", "--shared", "--no-checkout", s.mirror.dir, "run")
	c.Git("-C", "run", "checkout", commit)
	for name, want := range (files{"v/[lib]/a.txt": "a\n", "v/[lib]/b.bat": "b\r\n", "my x.bin": "x\n", "own.txt": "own\r\n"}) {
		equal(t, string(must(os.ReadFile(filepath.Join(c.Dir, "run", name)))(t)), want)
	}
}

func TestAServerThatGivesOnlyWholeRefsWillDo(t *testing.T) {
	s, lib := newSite(t), gittest.New(t)
	link := forgetest.Submodule(lib.Commit(gittest.Files{"a": "old"}))
	lib.Commit(gittest.Files{"a": "new"})
	lib.Git("update-server-info")
	plain := httptest.NewServer(http.FileServer(http.Dir(lib.Dir)))
	defer plain.Close()
	s.want(s.complete(s.push(files{".gitmodules": modules("lib", plain.URL+"/.git"), "lib": link})), files{"lib/a": "old"}, nil)
}
