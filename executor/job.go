package executor

import (
	"time"

	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/tether"
	"github.com/sluice/sluice/internal/runspec"
)

// job is what a supervisor is told. It arrives on standard input, because
// environment sets can hold credentials that belong neither on disk nor in an
// argument list.
type job struct {
	Spec        runspec.Spec      `json:"spec"`
	DataDir     string            `json:"data_dir"`
	GitDir      string            `json:"git_dir,omitempty"`
	EnvSets     []environment.Set `json:"env_sets,omitempty"`
	Downloads   Downloads         `json:"downloads,omitzero"`
	NoRelay     bool              `json:"no_relay,omitempty"`
	Conftest    string            `json:"conftest,omitempty"`
	RunTimeout  time.Duration     `json:"run_timeout"`
	StopGrace   time.Duration     `json:"stop_grace"`
	LockTimeout time.Duration     `json:"lock_timeout"`
	// Bounds is nil for a run that is not contained.
	Bounds *bounds `json:"bounds,omitempty"`
	// Secrets are the server's own. They are only for the masker, in case the repository has one in it.
	Secrets []string `json:"secrets,omitempty"`
	// GitAccess is for private modules.
	GitAccess environment.GitAccess `json:"git_access,omitzero"`
	// Retry marks the attempt that follows a kill.
	Retry bool `json:"retry,omitempty"`
	// Leased says that this machine keeps nothing of the run: what lasts goes through a BlobStore.
	Leased bool `json:"leased,omitempty"`
	// Term is the lease's end, until the worker tells of a later one.
	Term tether.Term `json:"term,omitzero"`
	// WorkerLost tells a recovery that the apply's worker has stored no result.
	WorkerLost bool `json:"worker_lost,omitempty"`
	// NoSource is why a recovery, which may not need one, has no GitDir.
	NoSource string `json:"no_source,omitempty"`
}
