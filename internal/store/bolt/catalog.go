package bolt

import (
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func (t *tx) Repos() []vcs.Repo { return all[vcs.Repo](t, repos, "") }

func (t *tx) KnownStacks(repo vcs.Repo) []store.KnownStack {
	return all[store.KnownStack](t, catalog, key(repo.String(), ""))
}

func (t *tx) KnownStack(repo vcs.Repo, name string) (known store.KnownStack, found bool) {
	found = get(t, catalog, key(repo.String(), name), &known)
	return known, found
}

func (t *tx) PutKnownStack(known store.KnownStack) {
	put(t, catalog, key(known.Repo.String(), known.Name), known)
	put(t, repos, known.Repo.String(), known.Repo)
}

func (t *tx) DeleteKnownStack(repo vcs.Repo, name string) {
	t.remove(catalog, key(repo.String(), name))
	for range scan[store.KnownStack](t, catalog, key(repo.String(), "")) {
		return
	}
	t.remove(repos, repo.String())
}
