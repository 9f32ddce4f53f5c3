// Package textfile reads text the way people's editors save it.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns UTF-8, or UTF-16 with a byte order mark, into UTF-8 with no
// mark and with "\n" line ends.
func Decode(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	// The replacement character is what becomes of an odd last byte, such as a line end that a shell has added to UTF-16.
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 || bytes.HasSuffix(text, []byte("\ufffd")) {
		return nil, errors.New("the file is not UTF-8 text; save it as UTF-8")
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}

// Read reads and decodes a file.
func Read(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
