package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/internal/stack"
)

// Override files apply in the order of their names.
func (c *CLI) decryptOverride() string {
	return filepath.Join(c.setup.Dir, "zzz_sluice_decrypt_override.tf")
}

// UndoDecrypt removes what an Encrypt or a Decrypt that was killed has left in the directory.
func (c *CLI) UndoDecrypt() error { return os.RemoveAll(c.decryptOverride()) }

// Decrypt returns the plain form of a state that OpenTofu has encrypted, which is the only form that it pushes.
func (c *CLI) Decrypt(ctx context.Context, state []byte, spare string) (plain []byte, err error) {
	err = c.withLocalBackend(spare, func(file string, environ []string) error {
		if err := disk.PutFile(file, state); err != nil {
			return err
		}
		plain, _, err = c.stateCommand(ctx, "state pull", c.setup.Log.Stream(), environ)
		return err
	})
	return plain, err
}

// Encrypt returns a plain state as the engine would store it, which is as it is for a stack that does not encrypt its state.
func (c *CLI) Encrypt(ctx context.Context, plain []byte, spare string) (stored []byte, encrypted bool, err error) {
	if len(bytes.TrimSpace(plain)) == 0 || !c.mayEncrypt() {
		return plain, false, nil
	}
	err = c.withLocalBackend(spare, func(file string, environ []string) error {
		// The run's temporary directory goes even after a kill.
		dir, err := os.MkdirTemp("", "state-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		source := filepath.Join(dir, "terraform.tfstate")
		if err := errors.Join(os.WriteFile(source, plain, 0o600), disk.PutFile(file, nil)); err != nil {
			return err
		}
		if _, _, err = c.stateCommand(ctx, "state push", c.setup.Log.Stream(), environ, "-force", "-lock=false", source); err != nil {
			return err
		}
		stored, err = os.ReadFile(file)
		return err
	})
	var envelope struct {
		Data string `json:"encrypted_data"`
	}
	if err == nil {
		err = json.Unmarshal(stored, &envelope)
	}
	if err != nil {
		return nil, false, err
	}
	if envelope.Data == "" {
		return plain, false, nil
	}
	return stored, true, nil
}

// mayEncrypt spares other stacks a start of the engine. No encryption can do without a key provider.
func (c *CLI) mayEncrypt() bool {
	if c.binary.Engine != stack.Tofu {
		return false
	}
	entries, _ := os.ReadDir(c.setup.Dir) // The engine reports a directory that cannot be read.
	return os.Getenv("TF_ENCRYPTION") != "" || slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		if !codeFile.MatchString(entry.Name()) {
			return false
		}
		text, _ := os.ReadFile(filepath.Join(c.setup.Dir, entry.Name()))
		return bytes.Contains(text, []byte("key_provider"))
	})
}

var codeFile = regexp.MustCompile(`\.(tf|tofu)(\.json)?$`)

// withLocalBackend gives the stack a local backend under the directory spare, since no command
// encrypts or decrypts a file. use gets the state's file, and the variables that lead a command to it.
func (c *CLI) withLocalBackend(spare string, use func(file string, environ []string) error) (err error) {
	defer func() { err = errors.Join(err, c.UndoDecrypt(), os.RemoveAll(spare)) }()
	workspaces := filepath.Join(spare, "workspaces")
	file := filepath.Join(workspaces, c.Selected(), "terraform.tfstate")
	override := fmt.Sprintf("terraform {\n  backend \"local\" {\n    path = %q\n    workspace_dir = %q\n  }\n}\n", file, workspaces)
	initialized := fmt.Sprintf(`{"version": 3, "backend": {"type": "local", "config": {"path": %q, "workspace_dir": %q}}}`, file, workspaces)
	errs := []error{
		os.RemoveAll(spare), disk.PutFile(filepath.Join(spare, "terraform.tfstate"), []byte(initialized)),
		os.WriteFile(c.decryptOverride(), []byte(override), 0o600),
	}
	for _, name := range []string{"modules", "providers", "environment"} {
		if own := filepath.Join(c.setup.Dir, ".terraform", name); disk.Exists(own) {
			errs = append(errs, os.Symlink(own, filepath.Join(spare, name)))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return use(file, []string{"TF_DATA_DIR=" + spare})
}
