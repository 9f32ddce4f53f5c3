package journal

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/executor/internal/wire"
)

// Field numbers in a plan file's "tfplan". Older engines give an address in parts.
const (
	resourceChangesField              = 3
	moduleField, modeField, typeField = 1, 2, 3
	nameField, providerField          = 4, 8
	addressField                      = 13
)

// planFile tells what a plan's JSON does not. An encrypted one tells nothing.
type planFile struct {
	archive   *zip.ReadCloser
	encrypted bool
}

func openPlanFile(file string) planFile {
	archive, err := zip.OpenReader(file)
	return planFile{archive: archive, encrypted: errors.Is(err, zip.ErrFormat)}
}

func (p planFile) close() {
	if p.archive != nil {
		_ = p.archive.Close() // It was only read.
	}
}

func (p planFile) read(name string) []byte {
	if p.archive == nil {
		return nil
	}
	content, err := fs.ReadFile(p.archive, name)
	if err != nil {
		return nil
	}
	return content
}

// Refreshed gives the state that a saved plan starts from, or nothing if the file is encrypted.
func Refreshed(file string) json.RawMessage {
	saved := openPlanFile(file)
	defer saved.close()
	return saved.read("tfstate")
}

// providers gives each change's provider configuration, by the address of its
// instance or else of its resource. Before Terraform 1.2 the JSON does not follow
// a provider into a module, and it never has that of a resource without code.
func (p planFile) providers() map[string]string {
	providers := map[string]string{}
	for _, change := range wire.Repeated(p.read("tfplan"), resourceChangesField) {
		text := func(number protowire.Number) string { return wire.Text(change, number) }
		if address := text(addressField); address != "" {
			providers[address] = text(providerField)
		} else if managed := wire.Enum(change, modeField) == 0; managed {
			providers[inModule(text(moduleField), text(typeField)+"."+text(nameField))] = text(providerField)
		}
	}
	return providers
}

// destroyProvisioners counts, for each resource of a module, those with
// when = destroy. Where it cannot be sure it counts none, and so errs towards a taint.
func (p planFile) destroyProvisioners(moduleKey string) map[string]int {
	counts := map[string]int{}
	if p.archive == nil {
		return counts
	}
	for _, entry := range p.archive.File {
		dir, name := path.Split(entry.Name)
		if dir != "tfconfig/m-"+moduleKey+"/" {
			continue
		}
		if strings.Contains(name, "override.") {
			return map[string]int{}
		}
		file, _ := hclsyntax.ParseConfig(p.read(entry.Name), name, hcl.InitialPos) // JSON gives no blocks.
		body, ok := file.Body.(*hclsyntax.Body)
		if !ok {
			continue
		}
		for _, resource := range body.Blocks {
			for _, inner := range resource.Body.Blocks {
				when := inner.Body.Attributes["when"]
				if resource.Type == "resource" && inner.Type == "provisioner" && when != nil && hcl.ExprAsKeyword(when.Expr) == "destroy" {
					counts[strings.Join(resource.Labels, ".")]++
				}
			}
		}
	}
	return counts
}
