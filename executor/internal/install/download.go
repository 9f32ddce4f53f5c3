package install

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/sluice/sluice/executor/internal/contain"
)

// download fills dir with a verified program that has been seen to run.
func (i Installer) download(ctx context.Context, tool Tool, v *version.Version, dir string) error {
	from, err := i.Sources.siteOf(tool)
	if err != nil {
		return err
	}
	r := releaseOf(tool, v)
	sums, err := from.read(ctx, from.files.JoinPath(r.dir, r.sums))
	if err != nil {
		return err
	}
	if err := i.checkSignature(ctx, tool, from, r, sums); err != nil {
		return err
	}
	want := checksumIn(string(sums), r.artifact)
	if want == "" {
		return fmt.Errorf("the release has no %s", r.artifact)
	}

	artifact, err := os.Create(filepath.Join(dir, r.artifact))
	if err != nil {
		return err
	}
	defer artifact.Close()
	// Without a name, its space is given back even if this process is killed.
	if err := os.Remove(artifact.Name()); err != nil {
		return err
	}
	hash := sha256.New()
	if err := from.fetch(ctx, from.files.JoinPath(r.dir, r.artifact), io.MultiWriter(artifact, hash), maxProgram); err != nil {
		return err
	}
	if !strings.EqualFold(hex.EncodeToString(hash.Sum(nil)), want) {
		return fmt.Errorf("the checksum of %s is wrong", r.artifact)
	}
	program := filepath.Join(dir, string(tool))
	if err := unpack(artifact, program); err != nil {
		return err
	}
	have, err := askVersion(ctx, tool, program, dir, (*exec.Cmd).Output)
	if err == nil && !have.Equal(v) {
		return fmt.Errorf("%s holds version %s", r.artifact, have)
	}
	return err
}

func (i Installer) checkSignature(ctx context.Context, tool Tool, from site, r release, sums []byte) error {
	if len(r.signatures) == 0 {
		return nil
	}
	keys, err := i.Sources.keysFor(tool)
	if err != nil {
		return err
	}
	var unread, refused error
	for _, name := range r.signatures {
		signature, err := from.read(ctx, from.files.JoinPath(r.dir, name))
		if err != nil {
			unread = cmp.Or(unread, err)
			continue
		}
		if err = verify(keys, sums, signature); err == nil {
			return nil
		}
		refused = fmt.Errorf("the signature of %s is not valid: %w", r.sums, err)
	}
	return cmp.Or(refused, unread)
}

func checksumIn(sums, name string) string {
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == name {
			return fields[0]
		}
	}
	return ""
}

// unpack writes the program that artifact is, or holds if it is a zip.
func unpack(artifact *os.File, program string) error {
	info, err := artifact.Stat()
	if err != nil {
		return err
	}
	if filepath.Ext(artifact.Name()) != ".zip" {
		return writeProgram(program, io.NewSectionReader(artifact, 0, info.Size()))
	}
	archive, err := zip.NewReader(artifact, info.Size())
	if err != nil {
		return err
	}
	content, err := archive.Open(filepath.Base(program))
	if err != nil {
		return fmt.Errorf("the archive holds no %s", filepath.Base(program))
	}
	defer content.Close()
	return writeProgram(program, content)
}

func writeProgram(path string, content io.Reader) error {
	// A fork while the file is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	return errors.Join(copyAtMost(file, content, maxProgram), file.Close())
}

var printedVersion = regexp.MustCompile(`(?m)^(?:Terraform|OpenTofu|terragrunt version) v?(\d\S*)`)

// VersionOf asks a program for its version, in a directory of the checkout.
func VersionOf(ctx context.Context, tool Tool, program, dir string) (*version.Version, error) {
	return askVersion(ctx, tool, program, dir, contain.Output)
}

func askVersion(ctx context.Context, tool Tool, program, dir string, output func(*exec.Cmd) ([]byte, error)) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	argument := "version"
	if tool == Terragrunt {
		argument = "--version"
	}
	cmd := exec.CommandContext(ctx, program, argument)
	// The run's own settings, such as TF_CLI_ARGS, must not fail an install that others wait for.
	// Terraform 0.13 does not start without a temporary file.
	cmd.Env = []string{"CHECKPOINT_DISABLE=1", "PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "TMPDIR=" + os.TempDir()}
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	printed, err := output(cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if reason, _, _ := strings.Cut(strings.TrimSpace(string(exit.Stderr)), "\n"); reason != "" {
			err = fmt.Errorf("%w: %.200s", err, reason)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the program does not run: %w", err)
	}
	match := printedVersion.FindSubmatch(printed)
	if match == nil {
		return nil, errors.New("the program does not tell its version")
	}
	return version.NewVersion(string(match[1]))
}
