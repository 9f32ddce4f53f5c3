package checkout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/executor/internal/disk"
)

type moduleManifest struct {
	Modules []struct{ Key, Dir string }
}

// SurveyFetched completes a Survey with the modules that init has fetched. The
// error says why only a full copy is safe.
func (s Stack) SurveyFetched() error {
	manifest, err := disk.ReadJSON[moduleManifest](filepath.Join(s.dir, ".terraform", "modules", "modules.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, module := range manifest.Modules {
		switch {
		case filepath.IsAbs(module.Dir):
			return fmt.Errorf("the module %s is at an absolute path", module.Key)
		case strings.HasPrefix(module.Dir, ".terraform/") && !staysPut(filepath.Join(s.dir, module.Dir)):
			return fmt.Errorf("the module %s may reach any file", module.Key)
		}
	}
	return err
}

// staysPut reports whether a module's code names no parent directory, but as a source.
func staysPut(dir string) bool {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !codeFile.MatchString(entry.Name()) {
			continue
		}
		code, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil || isUncertain(withoutCertainPaths(string(code))) {
			return false
		}
		for _, match := range certainPath.FindAllStringSubmatch(string(code), -1) {
			if !strings.HasPrefix(match[1], "source") && Climbs(match[2]) {
				return false
			}
		}
	}
	return err == nil
}
