package providers

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"io/fs"
)

// StateTypes returns the types of a state's resources and data sources.
func StateTypes(state []byte) ([]string, error) {
	if len(state) == 0 {
		return nil, nil
	}
	var content struct {
		Version   int
		Resources []struct{ Type string }
	}
	if err := json.Unmarshal(state, &content); err != nil || content.Version != 4 {
		return nil, errors.New("the state is in a format that Sluice does not read")
	}
	var types []string
	for _, resource := range content.Resources {
		types = append(types, resource.Type)
	}
	return types, nil
}

// PlannedStateTypes returns the types of the state that a saved plan was made on.
func PlannedStateTypes(planFile string) ([]string, error) {
	archive, err := zip.OpenReader(planFile)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	state, err := fs.ReadFile(archive, "tfstate-prev")
	if err != nil {
		return nil, err
	}
	return StateTypes(state)
}
