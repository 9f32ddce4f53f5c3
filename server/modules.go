package server

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
)

// ModuleAccess lets runs read private modules. The zero value gives them no credential.
type ModuleAccess struct {
	// Sites are the addresses, like https://git.example.com, to which git may send the token.
	Sites []string
	// Token is for all runs.
	Token secret.Value
	// Mint, in its place, makes one for a repository's runs, or gives none.
	Mint func(context.Context, vcs.Repo) (secret.Value, error)
}

func (m ModuleAccess) check(own []secret.Value) error {
	switch {
	case m.Token != "" && slices.Contains(own, m.Token):
		return errors.New("--module-token is one of the server's own secrets, and a pull request's code can read it; make a read-only token for it")
	case strings.ContainsFunc(m.Token.Reveal(), unicode.IsControl):
		return errors.New("--module-token holds a line break or another control character; give the token alone")
	}
	return nil
}

func (m ModuleAccess) credential(ctx context.Context, source runspec.Source) (executor.GitCredential, error) {
	credential := executor.GitCredential{Sites: m.Sites, Token: m.Token}
	var err error
	if m.Mint != nil {
		host, path, _ := strings.Cut(source.Repo, "/")
		credential.Token, err = m.Mint(ctx, vcs.Repo{Host: host, Path: path})
	}
	return credential, err
}
