package postgres

import (
	"time"

	"github.com/sluice/sluice/internal/store"
)

func (t *tx) Run(id string) (store.Run, bool) { return get[store.Run](t, runs, key(id)) }

func (t *tx) PutRun(run store.Run) {
	id, record, e := run.Spec.ID, encode(t, run), run.Entry()
	query := t.put(runs, key(id), record, encode(t, e), key(e.Pull.Repo.String()), key(e.Stack), key(e.State), key(e.By), !run.Cleaned)
	if query != nil {
		var added bool
		forEach(query, func() { t.changedRuns[id] = runChange{record, added || t.changedRuns[id].added} }, &added)
	}
}

func (t *tx) DeleteRun(id string) {
	t.cache(runs).records[string(key(id))] = nil
	forEach(t.queue(runs.remove+" RETURNING true", key(id)), func() { delete(t.changedRuns, id) }, new(bool))
}

func (t *tx) ActiveRuns() []string {
	var ids []string
	for _, entry := range list[store.RunEntry](t, "SELECT entry FROM runs WHERE active ORDER BY key") {
		t.expect(runs, key(entry.ID))
		ids = append(ids, entry.ID)
	}
	return ids
}

func (t *tx) Runs(f store.RunFilter) []store.RunEntry {
	by := filter{conditions: []string{"true"}, args: []any{max(f.Limit, 0)}}
	by.add("repo =", f.Repo)
	by.add("stack =", f.Stack)
	by.add("state =", f.State)
	by.add("by_user =", f.User)
	by.add("key <", f.Before)
	return list[store.RunEntry](t, "SELECT entry FROM runs"+by.where()+" ORDER BY key DESC LIMIT $1", by.args...)
}

// RunsBefore ends at the first younger run, which a condition on the time would read past.
func (t *tx) RunsBefore(created time.Time, after string, limit int) []string {
	var ids []string
	for _, entry := range list[store.RunEntry](t, "SELECT entry FROM runs WHERE key > $1 AND NOT active ORDER BY key LIMIT $2", key(after), max(limit, 0)) {
		if !entry.Created.Before(created) {
			break
		}
		t.expect(runs, key(entry.ID))
		ids = append(ids, entry.ID)
	}
	return ids
}
