package git

import (
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/repo/git/gittest"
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
