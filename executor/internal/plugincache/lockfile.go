package plugincache

import (
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclparse"
	"golang.org/x/mod/sumdb/dirhash"
)

type lockedProvider struct {
	address, version string
	hashes           []string
}

// readLockFile gives nothing for a missing or broken file, which init deals with.
func readLockFile(dir string) []lockedProvider {
	file, diagnostics := hclparse.NewParser().ParseHCLFile(filepath.Join(dir, ".terraform.lock.hcl"))
	var lock struct {
		Providers []struct {
			Address string   `hcl:"address,label"`
			Version string   `hcl:"version"`
			Hashes  []string `hcl:"hashes,optional"`
			Rest    hcl.Body `hcl:",remain"`
		} `hcl:"provider,block"`
		Rest hcl.Body `hcl:",remain"`
	}
	if diagnostics.HasErrors() || gohcl.DecodeBody(file.Body, nil, &lock).HasErrors() {
		return nil
	}
	var providers []lockedProvider
	for _, p := range lock.Providers {
		providers = append(providers, lockedProvider{address: p.Address, version: p.Version, hashes: p.Hashes})
	}
	return providers
}

// matches makes the engines' own test of a cache entry. They install over one that fails it.
func (p lockedProvider) matches(entry string) bool {
	resolved, err := filepath.EvalSymlinks(entry)
	if err != nil {
		return false
	}
	hash, err := dirhash.HashDir(resolved, "", dirhash.Hash1)
	return err == nil && slices.Contains(p.hashes, hash)
}
