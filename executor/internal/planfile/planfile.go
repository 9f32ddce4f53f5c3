// Package planfile reads a plan: its actions, totals and digest, the outputs of other states that it
// has read, and what its file holds beyond its JSON. Reading the file fails for an encrypted plan.
package planfile

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/wire"
)

// Field numbers in "tfplan". Only OpenTofu has the second, which Terraform uses for something else.
const targetsField, excludesField = 5, 6

// State returns the state from before the plan's refresh. The plan's moves and
// imports have been made in it, and its objects upgraded to their providers' schemas.
func State(file string) (localstate.Contents, error) {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return localstate.Contents{}, err
	}
	defer archive.Close()
	text, err := fs.ReadFile(archive, "tfstate-prev")
	if err != nil {
		return localstate.Contents{}, err
	}
	contents, err := localstate.Parse(text)
	if err != nil {
		return contents, err
	}
	// Terraform puts the lineage and the serial in the refreshed state alone.
	refreshed, err := archive.Open("tfstate")
	if err != nil {
		return contents, err
	}
	defer refreshed.Close()
	return contents, readHead(refreshed, &contents)
}

// readHead stops after the lineage and the serial, which come before the bulk of a state.
func readHead(state io.Reader, contents *localstate.Contents) error {
	decoder := json.NewDecoder(state)
	_, err := decoder.Token()
	for missing := 2; err == nil && missing > 0; {
		if !decoder.More() {
			return errors.New("the plan's state has no lineage or no serial")
		}
		var key json.Token
		switch key, err = decoder.Token(); {
		case err != nil:
		case key == "lineage":
			err = decoder.Decode(&contents.Snapshot.Lineage)
			missing--
		case key == "serial":
			err = decoder.Decode(&contents.Snapshot.Serial)
			missing--
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
	}
	return err
}

// Targeting returns the plan's -target addresses and, if it is OpenTofu's, its -exclude addresses.
func Targeting(file string, tofu bool) (targets, excludes []string, err error) {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return nil, nil, err
	}
	defer archive.Close()
	plan, err := fs.ReadFile(archive, "tfplan")
	for _, address := range wire.Repeated(plan, targetsField) {
		targets = append(targets, string(address))
	}
	if tofu {
		for _, address := range wire.Repeated(plan, excludesField) {
			excludes = append(excludes, string(address))
		}
	}
	return targets, excludes, err
}
