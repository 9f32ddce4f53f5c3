package environment

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/stack"
)

// Set is an environment set that matched a run.
type Set struct {
	Values  []stack.Setting `json:"values,omitempty"`
	Command []string        `json:"command,omitempty"`
}

// Export adds the set to this process's environment, from which the engine
// inherits it: terraform-exec refuses TF_VAR_* by any other road. It returns the
// variables that the command printed. The command's complaints go to stderr.
func (s Set) Export(ctx context.Context, stderr io.Writer) ([]stack.Setting, error) {
	if err := export(s.Values); err != nil || len(s.Command) == 0 {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, s.Command[0], s.Command[1:]...)
	cmd.Stderr = stderr
	// A credential helper may leave an agent behind that keeps the pipe open.
	cmd.WaitDelay = time.Second
	text, runErr := cmd.Output()
	printed, parseErr := parse(text)
	if runErr != nil && !errors.Is(runErr, exec.ErrWaitDelay) {
		return printed, failure.Wrap(runErr, "an environment set's command failed; the log has its errors")
	}
	if parseErr != nil {
		return printed, failure.Wrap(parseErr, "an environment set's command must print NAME=value lines or a JSON object")
	}
	return printed, export(printed)
}

func export(variables []stack.Setting) error {
	for _, variable := range variables {
		if err := os.Setenv(variable.Name, variable.Value); err != nil {
			return failure.Wrap(err, "an environment set cannot set %s", variable.Name)
		}
	}
	return nil
}

// parse quotes nothing of text in its errors, since any of it can be a credential.
func parse(text []byte) ([]stack.Setting, error) {
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseObject(text)
	}
	var variables []stack.Setting
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		name, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		if !ok || !ValidName(name) {
			return variables, fmt.Errorf("line %d is not NAME=value", i+1)
		}
		if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
			value = value[1:last]
		}
		variables = append(variables, stack.Setting{Name: name, Value: value})
	}
	return variables, nil
}

func parseObject(text []byte) ([]stack.Setting, error) {
	var object map[string]json.RawMessage
	if json.Unmarshal(text, &object) != nil {
		return nil, errors.New("the JSON is not valid")
	}
	var variables []stack.Setting
	for name, raw := range object {
		if !ValidName(name) {
			return variables, errors.New("a key of the object is not a variable's name")
		}
		var value string
		if json.Unmarshal(raw, &value) != nil {
			// Left as JSON, which is also how TF_VAR_* takes a list or a map.
			value = string(raw)
		}
		variables = append(variables, stack.Setting{Name: name, Value: value})
	}
	return variables, nil
}

// Settle makes this process's environment fit for an engine that runs in
// another directory, beside other runs.
func Settle() error {
	// One data directory for all runs would mix up their backends.
	errs := []error{os.Unsetenv("TF_DATA_DIR"), os.Setenv("CHECKPOINT_DISABLE", "1")}
	for _, name := range []string{"TF_CLI_CONFIG_FILE", "TF_PLUGIN_CACHE_DIR"} {
		if path := os.Getenv(name); path != "" {
			absolute, err := filepath.Abs(path)
			errs = append(errs, err, os.Setenv(name, absolute))
		}
	}
	return errors.Join(errs...)
}

// Replace makes environ this process's whole environment, and settles it.
func Replace(environ []string) error {
	os.Clearenv()
	var errs []error
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); name != "" {
			errs = append(errs, os.Setenv(name, value))
		}
	}
	return errors.Join(append(errs, Settle())...)
}
