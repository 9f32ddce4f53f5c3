package postgres

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func (t *tx) Repos() []vcs.Repo {
	var repos []vcs.Repo
	for _, known := range list[store.KnownStack](t, `
		SELECT (SELECT record FROM known_stacks WHERE repo = repos.repo LIMIT 1) FROM known_stacks AS repos GROUP BY repo ORDER BY repo`) {
		repos = append(repos, known.Repo)
	}
	return repos
}

func (t *tx) KnownStacks(repo vcs.Repo) []store.KnownStack {
	found := listAndKeep[store.KnownStack](t, knownStacks, "SELECT key, record FROM known_stacks WHERE repo = $1", key(repo.String()))
	slices.SortFunc(found, func(a, b store.KnownStack) int { return cmp.Compare(a.Name, b.Name) })
	for _, known := range found {
		t.expect(lockTable, key(known.State))
	}
	return found
}

func (t *tx) KnownStack(repo vcs.Repo, name string) (store.KnownStack, bool) {
	return get[store.KnownStack](t, knownStacks, key(repo.String(), name))
}

func (t *tx) PutKnownStack(known store.KnownStack) {
	t.put(knownStacks, key(known.Repo.String(), known.Name), encode(t, known), key(known.Repo.String()))
}

func (t *tx) DeleteKnownStack(repo vcs.Repo, name string) {
	t.remove(knownStacks, key(repo.String(), name))
}

func (t *tx) DriftWatch(repo vcs.Repo) store.DriftWatch {
	if watch, found := get[store.DriftWatch](t, driftWatches, key(repo.String())); found {
		return watch
	}
	return store.DriftWatch{Repo: repo}
}

func (t *tx) PutDriftWatch(watch store.DriftWatch) {
	t.put(driftWatches, key(watch.Repo.String()), encode(t, watch))
}

func (t *tx) Freeze() store.Freeze {
	freeze, _ := get[store.Freeze](t, singletons, key("freeze"))
	return freeze
}

func (t *tx) PutFreeze(freeze store.Freeze) { t.put(singletons, key("freeze"), encode(t, freeze)) }

func (t *tx) Prepared(name string) store.Prepared {
	note, _ := get[store.Prepared](t, prepared, key(name))
	return note
}

func (t *tx) PutPrepared(name string, note store.Prepared) {
	t.put(prepared, key(name), encode(t, note), key(timeKey(note.Used)))
}

func (t *tx) PrunePrepared(before time.Time, limit int) int {
	delete(t.caches, prepared)
	return len(list[store.Prepared](t,
		"DELETE FROM prepared WHERE key = ANY (ARRAY(SELECT key FROM prepared WHERE used < $1 ORDER BY used LIMIT $2)) RETURNING record",
		key(timeKey(before)), max(limit, 0)))
}
