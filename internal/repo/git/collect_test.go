package git

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/retry"
)

func TestCollectRemovesOnlyWhatIsOldAndKeptByNobody(t *testing.T) {
	o, mirror := newOrigin(t), newMirror(t)
	tip := o.Commit(gittest.Files{"a": "1"})
	must(mirror.Fetch(t.Context(), o.remote, mainRef))(t)
	commits := map[string]string{"tip": tip}
	for _, name := range []string{"open", "through", "unkept"} {
		commits[name] = must(mirror.Derive(t.Context(), tip, []FileChange{{Path: "a", Content: []byte(name)}}))(t)
		if name != "unkept" {
			equal(t, mirror.Keep(t.Context(), name, commits[name]), nil)
		}
	}
	collect := func(before time.Time) map[string]bool {
		equal(t, mirror.Collect(t.Context(), before, func(owner string) bool { return owner == "through" }), nil)
		equal(t, must(fs.Glob(os.DirFS(mirror.Dir()), "objects/??/*"))(t), nil)
		left := map[string]bool{}
		for name, commit := range commits {
			left[name] = must(mirror.Has(t.Context(), commit))(t)
		}
		return left
	}
	equal(t, collect(time.Now().Add(-time.Hour)), map[string]bool{"tip": true, "open": true, "through": true, "unkept": true})
	equal(t, must(mirror.owners(t.Context()))(t), []string{"open"})

	// Only a mirror that has changed is packed again.
	must(mirror.Derive(t.Context(), tip, []FileChange{{Path: "b"}}))(t)
	equal(t, collect(time.Now().Add(time.Hour)), map[string]bool{"tip": true, "open": true, "through": false, "unkept": false})
}

func TestHalfWrittenPacksAreRemoved(t *testing.T) {
	o, mirror := newOrigin(t), newMirror(t)
	o.Commit(nil)
	gittest.Write(t, mirror.Dir(), gittest.Files{"objects/pack/tmp_pack_abc": "of a fetch", "objects/pack/.tmp-1-pack-abc.pack": "of a gc"})
	must(mirror.Fetch(t.Context(), o.remote, mainRef))(t)
	equal(t, must(fs.Glob(os.DirFS(mirror.Dir()), "objects/pack/*"))(t), nil)
}

func TestWritersDoNotWaitForPacking(t *testing.T) {
	for _, slow := range []string{"repack", "gc"} {
		t.Run(slow, func(t *testing.T) {
			o, mirror := newOrigin(t), newMirror(t)
			o.Commit(gittest.Files{"a": "1"})
			must(mirror.Fetch(t.Context(), o.remote, mainRef))(t)

			// This git stops in the slow command, with a draft in place, for as long as the file is there.
			bin, draft := t.TempDir(), filepath.Join(mirror.Dir(), "objects", "pack", "tmp_pack_slow")
			script := fmt.Sprintf("#!/bin/sh\ncase \" $* \" in *' %s '*) touch %[2]q; while test -e %[2]q; do sleep 0.05; done;; esac\nexec %q \"$@\"\n",
				slow, draft, must(exec.LookPath("git"))(t))
			equal(t, os.WriteFile(filepath.Join(bin, "git"), []byte(script), 0o700), nil)
			t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			collected := make(chan error, 1)
			go func() {
				collected <- mirror.Collect(ctx, time.Now().Add(time.Hour), func(string) bool { return false })
			}()
			for mirror.countFiles("objects/pack/tmp_pack_slow") == 0 {
				if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
					t.Fatal(err)
				}
			}

			tip := o.Commit(gittest.Files{"a": "2"})
			equal(t, must(mirror.Fetch(ctx, o.remote, mainRef))(t), []string{tip})
			equal(t, mirror.Keep(ctx, "open", tip), nil)
			// A repack goes on, and a gc has given way.
			equal(t, os.Remove(draft) == nil, slow == "repack")
			equal(t, <-collected, nil)
			must(mirror.text(ctx, "fsck", "--connectivity-only"))(t)
		})
	}
}
