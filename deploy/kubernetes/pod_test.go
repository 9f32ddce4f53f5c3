package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// describePod checks what Sluice needs of a stored pod, and gives its name with the secrets that it mounts.
func describePod(t *testing.T, stored []byte) string {
	t.Helper()
	var pod struct {
		Metadata struct{ Name string }
		Spec     struct {
			ServiceAccountName            string
			EnableServiceLinks            bool
			TerminationGracePeriodSeconds int
			Containers                    []struct {
				Env []struct{ Name, Value string }
			}
			Volumes []struct{ Secret *struct{ SecretName string } }
		}
	}
	check(t, json.Unmarshal(stored, &pod))
	name, spec := pod.Metadata.Name, pod.Spec
	if spec.EnableServiceLinks || spec.ServiceAccountName != name {
		t.Errorf("%s needs an account of its own and no service links: %+v", name, spec)
	}
	env := map[string]string{}
	for _, variable := range spec.Containers[0].Env {
		env[variable.Name] = variable.Value
	}
	drain, err := time.ParseDuration(env["SLUICE_DRAIN_TIMEOUT"])
	check(t, err)
	if grace := time.Duration(spec.TerminationGracePeriodSeconds) * time.Second; grace <= drain {
		t.Errorf("%s is killed after %s, within its drain of %s", name, grace, drain)
	}
	var secrets []string
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			secrets = append(secrets, strings.TrimPrefix(volume.Secret.SecretName, "sluice-"))
		}
	}
	slices.Sort(secrets)
	return name + fmt.Sprint(secrets)
}
