package executor

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/providers"
)

// stepRelayVariable takes the relay to the launcher, under a name that no engine reads.
const stepRelayVariable = "SUPERVISED_RELAY"

// engineLauncher is the engine as steps find it. A relayed directory has no
// providers installed, so commands for that directory, and no others, get the relay.
func engineLauncher(program, dir string) string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'"'"'`) + "'" }
	return fmt.Sprintf(`#!/bin/sh
if [ -n "$%[1]s" ]; then
	unset %[2]s
	sluice_dir=. sluice_command=$1
	case $1 in -chdir=*) sluice_dir=${1#-chdir=} sluice_command=$2 ;; esac
	if [ "$sluice_command" != init ] && [ "$sluice_dir" -ef %[3]s ]; then export %[2]s="$%[1]s"; fi
fi
exec %[4]s "$@"
`, stepRelayVariable, reattachVariable, quote(dir), quote(program))
}

// refreshRelay starts the relay anew if it is stale: its providers get the environment of its start.
func (r *run) refreshRelay(ctx context.Context) error {
	stale, record := r.stage.staleRelay, r.relayed
	if r.stage.staleRelay = false; !stale || r.relay == nil {
		return nil
	}
	if err := r.dropRelay(); err != nil {
		return err
	}
	return r.relayForSteps(ctx, record)
}

func (r *run) relayForSteps(ctx context.Context, record relayRecord) error {
	store := providers.Shared(r.cache())
	if whole, err := store.Keep(ctx, record.Packages); !whole {
		return failure.Wrap(err, "a provider of the stack is damaged or gone; plan again")
	}
	if err := r.relayProviders(ctx, store, r.stage.dir, record.Packages); err != nil {
		return failure.Wrap(err, "cannot start the provider relay")
	}
	return nil
}

func (r *run) dropRelay() error {
	if r.relay == nil {
		return nil
	}
	r.closeRelay()
	r.relay, r.relayed = nil, relayRecord{}
	return os.Unsetenv(reattachVariable)
}
