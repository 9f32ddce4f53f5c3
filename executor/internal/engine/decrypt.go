package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/disk"
)

// Override files apply in the order of their names.
func (c *CLI) decryptOverride() string {
	return filepath.Join(c.setup.Dir, "zzz_sluice_decrypt_override.tf")
}

// UndoDecrypt removes what a Decrypt that was killed has left in the directory.
func (c *CLI) UndoDecrypt() error { return os.RemoveAll(c.decryptOverride()) }

// Decrypt gives the plain form of a state that OpenTofu has encrypted, which is
// the only form that it pushes. No command reads such a file, so for one "state
// pull" the stack gets a local backend under the directory spare.
func (c *CLI) Decrypt(ctx context.Context, state []byte, spare string) (plain []byte, err error) {
	defer func() { err = errors.Join(err, c.UndoDecrypt(), os.RemoveAll(spare)) }()
	workspaces := filepath.Join(spare, "workspaces")
	file := filepath.Join(workspaces, c.Selected(), "terraform.tfstate")
	override := fmt.Sprintf("terraform {\n  backend \"local\" {\n    path = %q\n    workspace_dir = %q\n  }\n}\n", file, workspaces)
	initialized := fmt.Sprintf(`{"version": 3, "backend": {"type": "local", "config": {"path": %q, "workspace_dir": %q}}}`, file, workspaces)
	errs := []error{
		os.RemoveAll(spare), disk.PutFile(file, state), disk.PutFile(filepath.Join(spare, "terraform.tfstate"), []byte(initialized)),
		os.WriteFile(c.decryptOverride(), []byte(override), 0o600),
	}
	for _, name := range []string{"modules", "providers", "environment"} {
		if own := filepath.Join(c.setup.Dir, ".terraform", name); disk.Exists(own) {
			errs = append(errs, os.Symlink(own, filepath.Join(spare, name)))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	plain, _, err = c.stateCommand(ctx, "state pull", c.setup.Log.Stream(), []string{"TF_DATA_DIR=" + spare})
	return plain, err
}
