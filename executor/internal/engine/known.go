package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/sluice/sluice/executor/internal/contain"
)

// A version is asked of a local program, and only the first time.
const versionPatience = time.Minute

// withKnownVersion spares a run one start of the engine, which is a twelfth of a
// small plan. terraform-exec insists on asking for the version and cannot be
// told it, so it is given a link that leads to a remembered answer for that one
// question, and to the engine from then on.
func withKnownVersion(setup Setup, binary Binary) (*tfexec.Terraform, error) {
	ctx, cancel := context.WithTimeout(context.Background(), versionPatience)
	defer cancel()
	if setup.Cache == nil || !isEngine(binary) {
		return nil, errors.ErrUnsupported
	}
	id := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %d %d", binary.Path, binary.Size, binary.Modified.UnixNano())))
	entry, err := setup.Cache.Get(ctx, filepath.Join("cache", "versions", id), func(dir string) error {
		return rememberVersion(ctx, binary.Path, filepath.Join(dir, "answer"))
	})
	if err != nil {
		return nil, err
	}
	link := filepath.Join(setup.Scratch, "engine", id[:16], string(binary.Engine))
	point := func(target string) error { return errors.Join(os.RemoveAll(link), os.Symlink(target, link)) }
	if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), point(filepath.Join(entry, "answer"))); err != nil {
		return nil, err
	}
	tf, err := tfexec.NewTerraform(setup.Dir, link)
	if err == nil {
		err = contain.Child(func() error {
			_, _, err := tf.Version(ctx, false)
			return err
		})
	}
	return tf, errors.Join(err, point(binary.Path))
}

// isEngine is false for a version manager's shim, whose answer depends on the
// directory. Those are small, or links to a program of another name.
func isEngine(binary Binary) bool {
	const smallest = 60 << 20
	actual, err := filepath.EvalSymlinks(binary.Path)
	return err == nil && filepath.Base(actual) == string(binary.Engine) && binary.Size > smallest
}

func rememberVersion(ctx context.Context, program, script string) error {
	ask := exec.CommandContext(ctx, program, "version", "-json")
	ask.Dir, ask.Env = os.TempDir(), []string{"CHECKPOINT_DISABLE=1", "HOME=" + os.TempDir(), "TMPDIR=" + os.TempDir()}
	printed, err := contain.Output(ask)
	var answer struct {
		Version *version.Version `json:"terraform_version"`
	}
	if err := errors.Join(err, json.Unmarshal(printed, &answer)); err != nil || answer.Version == nil {
		return errors.Join(errors.New("it told no version"), err)
	}
	return os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\necho '{\"terraform_version\": \"%s\"}'\n", answer.Version), 0o500)
}
