package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sluice/sluice/internal/testing/testtools"
)

type object struct {
	APIVersion, Kind string
	Metadata         struct{ Name string }
	Spec             struct {
		Template             *template
		VolumeClaimTemplates []struct{ Metadata struct{ Name string } }
	}

	text string
}

type template struct {
	Metadata struct{ Labels map[string]string }
	Spec     map[string]json.RawMessage
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	check(t, err)
	return string(text)
}

func build(t *testing.T, shape string) (objects []object) {
	t.Helper()
	var complaints strings.Builder
	kustomize := exec.CommandContext(t.Context(), testtools.Program(t, "kustomize"), "build", shape)
	kustomize.Env, kustomize.Stderr = []string{}, &complaints
	built, err := kustomize.Output()
	if err != nil || complaints.Len() > 0 {
		t.Fatalf("building %s: %v: %s", shape, err, &complaints)
	}
	for document := range strings.SplitSeq(string(built), "\n---\n") {
		text, err := yaml.YAMLToJSON([]byte(document))
		check(t, err)
		o := object{text: string(text)}
		check(t, json.Unmarshal(text, &o))
		objects = append(objects, o)
	}
	return objects
}

func (o object) path(namespace string) string {
	root := "/apis/"
	if o.APIVersion == "v1" {
		root = "/api/"
	}
	return root + o.APIVersion + "/namespaces/" + namespace + "/" + strings.ToLower(o.Kind) + "s?fieldValidation=Strict"
}

// pod gives what a controller would make of the template. Pod Security refuses only pods.
func (o object) pod(t *testing.T) object {
	spec := o.Spec.Template.Spec
	var volumes []json.RawMessage
	check(t, json.Unmarshal(spec["volumes"], &volumes))
	for _, claim := range o.Spec.VolumeClaimTemplates {
		volumes = append(volumes, fmt.Appendf(nil, `{"name":%q,"persistentVolumeClaim":{"claimName":%[1]q}}`, claim.Metadata.Name))
	}
	spec["volumes"] = json.RawMessage(encode(t, volumes))
	return object{APIVersion: "v1", Kind: "Pod", text: fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q,"labels":%s},"spec":%s}`,
		o.Metadata.Name, encode(t, o.Spec.Template.Metadata.Labels), encode(t, spec))}
}

func TestARestrictedNamespaceAcceptsBothShapes(t *testing.T) {
	api := testtools.StartKubernetes(t)
	for shape, want := range map[string]string{
		"single":  "sluice[server]",
		"cluster": "sluice[database server] sluice-worker-default[database] sluice-worker-production[database production]",
	} {
		t.Run(shape, func(t *testing.T) {
			api.Must(t, http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(
				"{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}", shape))
			refuses := func(o object, from, to, reason string) {
				code, answer := api.Call(t, http.MethodPost, o.path(shape), strings.Replace(o.text, from, to, 1))
				if code < http.StatusBadRequest || !strings.Contains(string(answer), reason) {
					t.Errorf("with %s, want %q, got %d %s", to, reason, code, answer)
				}
			}
			var pods []string
			for _, o := range build(t, shape) {
				api.Must(t, http.MethodPost, o.path(shape), o.text)
				if o.Spec.Template == nil {
					continue
				}
				pod := o.pod(t)
				refuses(o, "readinessProbe", "readynessProbe", "unknown field")
				refuses(pod, `"allowPrivilegeEscalation":false`, `"allowPrivilegeEscalation":true`, "violates PodSecurity")
				pods = append(pods, describePod(t, api.Must(t, http.MethodPost, pod.path(shape), pod.text)))
			}
			if got := strings.Join(pods, " "); got != want {
				t.Errorf("the pods and their secrets are %s, want %s", got, want)
			}
		})
	}
}
