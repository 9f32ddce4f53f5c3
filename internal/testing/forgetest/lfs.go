package forgetest

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	sdk "code.gitea.io/sdk/gitea"
)

// Pointer returns the file that stands for content in Git LFS.
func Pointer(content string) string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", sha256.Sum256([]byte(content)), len(content))
}

// PushObject uploads content to a repository's LFS store, as Author.
func PushObject(ctx context.Context, repo Repo, content string) error {
	return repo.(interface {
		pushObject(ctx context.Context, oid, content string) error
	}).pushObject(ctx, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), content)
}

func (r *repository) pushObject(_ context.Context, oid, content string) error {
	return os.WriteFile(r.objectPath(oid), []byte(content), 0o600)
}

func (r *repository) objectPath(oid string) string {
	return filepath.Join(string(r.git), "lfs-"+path.Base(oid))
}

func (r *giteaRepo) pushObject(ctx context.Context, oid, content string) error {
	address := fmt.Sprintf("%s/%s.git/info/lfs/objects/%s/%d", r.world.url(), r.ID().Path, oid, len(content))
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, address, strings.NewReader(content))
	if err != nil {
		return err
	}
	request.SetBasicAuth(Author, r.world.password)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("uploading to %s: %s", address, response.Status)
	}
	return nil
}

// RenameOnGitea gives a repository another name, to which its old one then redirects. The Repo is of no use afterwards.
func RenameOnGitea(ctx context.Context, repo Repo, name string) error {
	r := repo.(*giteaRepo)
	_, _, err := r.world.as(ctx, giteaAdmin).EditRepo(organization, r.name, sdk.EditRepoOption{Name: &name})
	return err
}

type lfsObject struct {
	OID     string             `json:"oid"`
	Size    int64              `json:"size"`
	Actions map[string]lfsLink `json:"actions,omitempty"`
	Error   *lfsError          `json:"error,omitempty"`
}

type lfsLink struct {
	Href string `json:"href"`
}

type lfsError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// serveLFS serves the batch API's downloads. name is an object's, or "batch".
func (d *double) serveLFS(w http.ResponseWriter, request *http.Request, r *repository, name string) {
	if name != "batch" {
		http.ServeFile(w, request, r.objectPath(name))
		return
	}
	var batch struct {
		Objects []lfsObject `json:"objects"`
	}
	if err := json.NewDecoder(request.Body).Decode(&batch); err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	for i, object := range batch.Objects {
		if _, err := os.Stat(r.objectPath(object.OID)); err != nil {
			batch.Objects[i].Error = &lfsError{Code: http.StatusNotFound, Message: "Object does not exist on the server"}
		} else {
			batch.Objects[i].Actions = map[string]lfsLink{"download": {d.account.URL + "/" + r.path + ".git/info/lfs/objects/" + object.OID}}
		}
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch) // The client may be gone.
}
