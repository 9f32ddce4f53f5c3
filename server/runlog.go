package server

import (
	"context"
	"log/slog"
	"sync"

	"github.com/sluice/sluice/internal/store"
)

// runNames knows the pull request and the stack of each run that is being
// tended, for the log lines of code that knows only the run's ID.
type runNames struct{ byID sync.Map }

func (n *runNames) learn(run store.Run) {
	owner := slog.String("pull", run.Pull.String())
	if run.Pull.Number == 0 {
		owner = slog.String("repo", run.Pull.Repo.String())
	}
	n.byID.Store(run.Spec.ID, []slog.Attr{owner, slog.String("stack", run.Spec.Stack.Name)})
}

func (n *runNames) forget(id string) { n.byID.Delete(id) }

// namingHandler adds "pull" and "stack" to a line that has "run".
type namingHandler struct {
	slog.Handler
	names *runNames
}

func (h namingHandler) Handle(ctx context.Context, record slog.Record) error {
	named := record.Clone()
	record.Attrs(func(attr slog.Attr) bool {
		if attr.Key != "run" {
			return true
		}
		if attrs, known := h.names.byID.Load(attr.Value.String()); known {
			named.AddAttrs(attrs.([]slog.Attr)...)
		}
		return false
	})
	return h.Handler.Handle(ctx, named)
}
