package cluster

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/riverqueue/river"

	"github.com/sluice/sluice/vcs"
)

// Topic is a kind of thing that one replica at a time works on.
type Topic string

// The topics. Their names and keys are stored in jobs.
const (
	// Pulls are keyed by PullKey.
	Pulls Topic = "pull"
	// Runs are keyed by ID.
	Runs Topic = "run"
	// Receivers of notifications are keyed as in store.Notice.
	Receivers Topic = "receiver"
	// Drift and ModuleTokens are keyed by repository.
	Drift        Topic = "drift"
	ModuleTokens Topic = "module-token"

	chores Topic = "chore"
)

// PullKey names a pull request in a job.
func PullKey(id vcs.PullID) string { return fmt.Sprint(id.Number, " ", id.Repo) }

// ParsePullKey undoes PullKey.
func ParsePullKey(key string) vcs.PullID {
	digits, repo, _ := strings.Cut(key, " ")
	number, _ := strconv.Atoi(digits) // Only PullKey writes them.
	return vcs.PullID{Repo: vcs.ParseRepo(repo), Number: number}
}

// Kick makes sure that some replica looks at each key after this call.
func (n *node) Kick(ctx context.Context, topic Topic, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	jobs := make([]river.InsertManyParams, len(keys))
	for i, key := range keys {
		jobs[i].Args = turnJob{topic, key}
	}
	_, err := n.inserter.InsertMany(ctx, jobs)
	return err
}
