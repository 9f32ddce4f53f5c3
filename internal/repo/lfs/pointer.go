// Package lfs reads Git LFS pointers and downloads their objects, without the git-lfs program.
package lfs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// MaxPointerSize is the size above which git-lfs takes no file for a pointer.
const MaxPointerSize = 1024

// ErrNotPointer means that a file holds its own content.
var ErrNotPointer = errors.New("not a Git LFS pointer")

var (
	// The other two are the versions of git-lfs's pre-releases, which it still reads.
	versionLine = regexp.MustCompile(`^version (https://(git-lfs|hawser)\.github\.com/spec/v1|http://git-media\.io/v/2)\s`)
	objectLines = regexp.MustCompile(`^\s*oid sha256:([0-9a-f]{64})\s+size (\d{1,18})$`)
)

// Pointer names an object by its content.
type Pointer struct {
	// OID is a SHA-256 hash, in hexadecimal.
	OID  string `json:"oid"`
	Size int64  `json:"size"`
}

// Parse reads a pointer file. Any error but ErrNotPointer is about a file that
// stands for other content, which cannot be had.
func Parse(content []byte) (Pointer, error) {
	text := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	version := versionLine.FindString(text)
	if version == "" || len(content) > MaxPointerSize {
		return Pointer{}, ErrNotPointer
	}
	fields := objectLines.FindStringSubmatch(text[len(version):])
	if fields == nil {
		return Pointer{}, errors.New("its pointer is damaged, or needs an extension of git-lfs; commit the file again without one")
	}
	size, err := strconv.ParseInt(fields[2], 10, 64)
	return Pointer{OID: fields[1], Size: size}, err
}

// Copy copies the pointer's object, and fails if from holds anything else.
func (p Pointer) Copy(to io.Writer, from io.Reader) error {
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(to, hash), io.LimitReader(from, p.Size+1))
	if err == nil && (size != p.Size || hex.EncodeToString(hash.Sum(nil)) != p.OID) {
		return errors.New("the content does not have the pointer's hash and size; push it again with git lfs push --all origin")
	}
	return err
}
