package install

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed" // For HashiCorp's key.
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/hashicorp/go-version"
	"github.com/opentofu/tofudl/branding"

	"github.com/sluice/sluice/executor/internal/sandbox"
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
	return askVersion(ctx, tool, program, dir, sandbox.Output)
}

func askVersion(ctx context.Context, tool Tool, program, dir string, output func(*exec.Cmd) ([]byte, error)) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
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

const (
	// timeout is how long a site may send nothing. Other runs wait behind a download.
	timeout     = time.Minute
	maxDocument = 64 << 20
	maxProgram  = 1 << 30
)

var errStalled = fmt.Errorf("nothing came for %s", timeout)

// read returns a file that is small enough for memory.
func (s site) read(ctx context.Context, address *url.URL) ([]byte, error) {
	var content bytes.Buffer
	err := s.fetch(ctx, address, &content, maxDocument)
	return content.Bytes(), err
}

func (s site) fetch(ctx context.Context, address *url.URL, into io.Writer, limit int64) error {
	name := path.Base(address.Path)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(timeout, func() { cancel(errStalled) })
	defer stall.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return withoutAddress(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%s cannot be reached: %w", s.name, withoutAddress(err))
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return fmt.Errorf("%s has no %s", s.name, name)
	default:
		return fmt.Errorf("%s answered %d %s for %s", s.name, response.StatusCode, http.StatusText(response.StatusCode), name)
	}
	return copyAtMost(into, watchedBody{response.Body, name, stall}, limit)
}

func copyAtMost(into io.Writer, from io.Reader, limit int64) error {
	size, err := io.Copy(into, io.LimitReader(from, limit+1))
	if size > limit {
		return fmt.Errorf("a file is larger than %d MiB", limit>>20)
	}
	return err
}

// withoutAddress drops the URL from a client's error, which hides only a password.
func withoutAddress(err error) error {
	if located, ok := errors.AsType[*url.Error](err); ok {
		return located.Err
	}
	return err
}

// watchedBody puts off the stall timer, and tells the network's errors from the disk's.
type watchedBody struct {
	body  io.Reader
	name  string
	stall *time.Timer
}

func (w watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.stall.Reset(timeout)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the download of %s was cut short: %w", w.name, err)
	}
	return n, err
}

// hashicorpKey is published at https://www.hashicorp.com/security.
//
//go:embed hashicorp.asc
var hashicorpKey string

// keysFor leaves out the other project's key, which has no business signing this tool.
func (s Sources) keysFor(tool Tool) (openpgp.EntityList, error) {
	builtIn := hashicorpKey
	if tool == Tofu {
		builtIn = branding.DefaultGPGKey
	}
	return readKeys(append(slices.Clip(s.Keys), builtIn))
}

// readKeys takes texts that may each hold several armored blocks.
func readKeys(texts []string) (openpgp.EntityList, error) {
	const begin = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	var keys openpgp.EntityList
	for _, text := range texts {
		blocks := strings.Split(text, begin)[1:]
		if len(blocks) == 0 {
			return nil, errors.New("an engine signing key is not an armored OpenPGP public key")
		}
		for _, block := range blocks {
			found, err := openpgp.ReadArmoredKeyRing(strings.NewReader(begin + block))
			if err != nil {
				return nil, fmt.Errorf("an engine signing key cannot be read: %w", err)
			}
			keys = append(keys, found...)
		}
	}
	return keys, nil
}

// verify tries the keys one by one, so that an old copy of a key does not hide its renewal.
func verify(keys openpgp.EntityList, signed, signature []byte) error {
	reason := errors.New("no trusted key made it")
	for _, key := range keys {
		err := verifyWith(openpgp.EntityList{key}, signed, signature)
		if err == nil {
			return nil
		}
		if !errors.Is(err, pgperrors.ErrUnknownIssuer) {
			reason = err
		}
	}
	return reason
}

// verifyWith accepts a key that has expired since it signed: releases outlive their keys.
func verifyWith(key openpgp.EntityList, signed, signature []byte) error {
	made, _, err := openpgp.VerifyDetachedSignature(key, bytes.NewReader(signed), bytes.NewReader(signature), nil)
	if !errors.Is(err, pgperrors.ErrKeyExpired) {
		return err
	}
	then := &packet.Config{Time: func() time.Time { return made.CreationTime }}
	_, _, err = openpgp.VerifyDetachedSignature(key, bytes.NewReader(signed), bytes.NewReader(signature), then)
	// A key that was renewed after it signed has a self-signature that is not valid yet.
	if errors.Is(err, pgperrors.ErrSignatureExpired) && !made.SigExpired(time.Now()) {
		return nil
	}
	return err
}
