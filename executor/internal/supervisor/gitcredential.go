package supervisor

import (
	"encoding/base64"

	"github.com/sluice/sluice/executor/internal/environment"
)

// exportGitAccess comes after the environment sets, which may configure git too.
func (r *run) exportGitAccess() error {
	if r.GitAccess.Token == "" {
		return nil
	}
	r.log.Conceal(r.GitAccess.Token, base64.StdEncoding.EncodeToString([]byte(environment.GitUser+":"+r.GitAccess.Token)))
	return r.GitAccess.Export()
}
