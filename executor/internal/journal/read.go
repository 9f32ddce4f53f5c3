package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// ErrNewer marks a journal that only a later release can read.
var ErrNewer = errors.New("upgrade Sluice")

// Read gives the account of a journal, of which the last record may be cut
// short. The error is fs.ErrNotExist if the apply never got as far as its engine.
func Read(path string) (Account, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Account{}, err
	}
	return Parse(text)
}

// Parse is Read for a journal's text.
func Parse(text []byte) (Account, error) { return parse(text, false) }

// ParseCutOff is Parse for a copy that may lack any number of its last records. Only
// the relay waits for that copy, so any step that does not pass it may have begun.
func ParseCutOff(text []byte) (Account, error) { return parse(text, true) }

func parse(text []byte, cutOff bool) (Account, error) {
	if !bytes.Contains(text, []byte("\n")) {
		return Account{}, fmt.Errorf("the journal was never begun: %w", fs.ErrNotExist)
	}
	lines := slices.Collect(bytes.Lines(text))
	first, err := parseOpening(lines[0])
	if err != nil {
		return Account{}, err
	}
	l := newLedger(first)
	for i := 1; i < len(lines); i++ {
		text, whole := unframe(lines[i])
		if !whole && i == len(lines)-1 {
			break
		}
		var r record
		if !whole || json.Unmarshal(text, &r) != nil || !l.admits(r) {
			return Account{}, fmt.Errorf("the journal is damaged in line %d", i+1)
		}
		l.enter(r)
	}
	for _, s := range l.steps {
		s.presumed = cutOff && !l.exited && !s.Relayed && !s.started && !s.heard
	}
	return l.account(), nil
}

func parseOpening(line []byte) (opening, error) {
	var first opening
	text, whole := unframe(line)
	// A field that has changed its form does not keep the version from being read.
	err := json.Unmarshal(text, &first)
	switch {
	case whole && first.Version > version:
		return first, fmt.Errorf("the journal has format %d, from a newer Sluice; %w", first.Version, ErrNewer)
	case !whole || err != nil || first.Version < 1:
		return first, errors.New("the journal is damaged in line 1")
	}
	return first, nil
}
