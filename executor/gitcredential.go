package executor

import (
	"context"
	"encoding/base64"

	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
)

// GitCredential lets git in a run read private modules. The zero value opens nothing.
type GitCredential struct {
	// Sites are addresses like https://git.example.com, with no final slash.
	Sites []string
	Token secret.Value
}

// gitAccessFor asks for the credential once the run has its turn, since a token may be short-lived.
func (e *Executor) gitAccessFor(ctx context.Context, spec runspec.Spec) (environment.GitAccess, error) {
	if e.config.GitCredential == nil {
		return environment.GitAccess{}, nil
	}
	credential, err := e.config.GitCredential(ctx, spec.Source)
	switch {
	case err == nil:
		return environment.GitAccess{Sites: credential.Sites, Token: credential.Token.Reveal()}, nil
	case spec.Op == runspec.Apply || spec.Op == runspec.Recover:
		// Their plan has fetched the modules, and a forge that is down must not stop a recovery.
		e.config.Logger.Warn("a run goes without the token for private modules", "run", spec.ID, "error", e.masker.Mask(err.Error()))
		return environment.GitAccess{}, nil
	}
	return environment.GitAccess{}, failure.Wrap(err, "cannot get the token for private modules")
}

// exportGitAccess comes after the environment sets, which may configure git too.
func (r *run) exportGitAccess() error {
	if r.GitAccess.Token == "" {
		return nil
	}
	r.log.Conceal(r.GitAccess.Token, base64.StdEncoding.EncodeToString([]byte(environment.GitUser+":"+r.GitAccess.Token)))
	return r.GitAccess.Export()
}
