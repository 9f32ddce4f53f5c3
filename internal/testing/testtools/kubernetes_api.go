package testtools

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

func (k *Kubernetes) request(ctx context.Context, method, path, manifest string) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, k.URL+path, strings.NewReader(manifest))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+k.Token)
	request.Header.Set("Content-Type", "application/yaml")
	response, err := k.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// Call sends a manifest, in YAML or JSON or empty, and gives the status and the answer.
func (k *Kubernetes) Call(t testing.TB, method, path, manifest string) (int, []byte) {
	t.Helper()
	code, answer, err := k.request(t.Context(), method, path, manifest)
	must(t, err)
	return code, answer
}

// Must is Call for a request that has to succeed.
func (k *Kubernetes) Must(t testing.TB, method, path, manifest string) []byte {
	t.Helper()
	code, answer := k.Call(t, method, path, manifest)
	if code >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %d %s", method, path, code, answer)
	}
	return answer
}

// UID tells apart the objects that have had one path. It is "" if there is none now.
func (k *Kubernetes) UID(t testing.TB, path string) string {
	t.Helper()
	code, answer := k.Call(t, http.MethodGet, path, "")
	if code != http.StatusOK && code != http.StatusNotFound {
		t.Fatalf("GET %s: %d %s", path, code, answer)
	}
	var object struct{ Metadata struct{ UID string } }
	must(t, json.Unmarshal(answer, &object))
	return object.Metadata.UID
}

// Created returns the UIDs of all objects of a name that a collection, such as
// "/api/v1/namespaces/default/configmaps", has ever held, oldest first.
func (k *Kubernetes) Created(t testing.TB, collection, name string) (uids []string) {
	t.Helper()
	// The server's history is replayed, and the watch then ends by itself.
	history := k.Must(t, http.MethodGet, collection+"?watch=true&resourceVersion=1&timeoutSeconds=1&fieldSelector=metadata.name="+name, "")
	for line := range strings.Lines(string(history)) {
		var event struct {
			Type   string
			Object struct{ Metadata struct{ UID string } }
		}
		must(t, json.Unmarshal([]byte(line), &event))
		switch event.Type {
		case "ADDED":
			uids = append(uids, event.Object.Metadata.UID)
		case "ERROR":
			t.Fatalf("watching %s: %s", collection, line)
		}
	}
	return uids
}
