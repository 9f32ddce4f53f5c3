package install

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"

	"github.com/hashicorp/go-version"
	"github.com/opentofu/tofudl/branding"
)

// Tool is a program that can be installed, named as its binary is.
type Tool string

// The tools.
const (
	Terraform  Tool = "terraform"
	Tofu       Tool = "tofu"
	Terragrunt Tool = "terragrunt"
)

func (t Tool) home() string { return filepath.Join("engines", string(t)) }

// Sources say where releases come from. An empty mirror means the project's own.
type Sources struct {
	TerraformMirror  string `json:"terraform_mirror,omitempty"`
	TofuMirror       string `json:"tofu_mirror,omitempty"`
	TerragruntMirror string `json:"terragrunt_mirror,omitempty"`
	// Keys are armored OpenPGP public keys, trusted beside the built-in ones.
	Keys []string `json:"keys,omitempty"`
}

// Validate reports a mirror or key that cannot be used.
func (s Sources) Validate() error {
	for _, tool := range []Tool{Terraform, Tofu, Terragrunt} {
		if _, err := s.siteOf(tool); err != nil {
			return err
		}
	}
	_, err := readKeys(s.Keys)
	return err
}

// site is where one tool's releases are.
type site struct {
	// name stands for the site in messages, since its address can hold credentials.
	name        string
	list, files *url.URL
}

func (s Sources) siteOf(tool Tool) (site, error) {
	var mirror, home, homeList, list string
	switch tool {
	case Terraform:
		mirror, home, list = s.TerraformMirror, "https://releases.hashicorp.com", "terraform/index.json"
		homeList = home + "/" + list
	case Tofu:
		mirror, home, list = s.TofuMirror, "https://github.com/opentofu/opentofu/releases/download", "api.json"
		homeList = branding.DefaultDownloadAPIURL
	case Terragrunt:
		mirror, home, list = s.TerragruntMirror, "https://github.com/gruntwork-io/terragrunt/releases/download", "releases.json"
		homeList = "https://api.github.com/repos/gruntwork-io/terragrunt/releases?per_page=100"
	}
	files, err := url.Parse(cmp.Or(mirror, home))
	if err != nil || files.Scheme != "http" && files.Scheme != "https" || files.Hostname() == "" {
		return site{}, fmt.Errorf("the %s mirror is not an http or https URL", tool)
	}
	if mirror != "" {
		return site{name: "the mirror", list: files.JoinPath(list), files: files}, nil
	}
	listURL, err := url.Parse(homeList)
	return site{name: "the release site", list: listURL, files: files}, err
}

// release names the files of one version for this platform.
type release struct {
	dir, artifact, sums string
	// signatures are of sums. One good one is enough; with none listed, none is needed.
	signatures []string
}

func releaseOf(tool Tool, v *version.Version) release {
	const platform = runtime.GOOS + "_" + runtime.GOARCH
	prefix := fmt.Sprintf("%s_%s_", tool, v)
	r := release{dir: "v" + v.String(), artifact: prefix + platform + ".zip", sums: prefix + "SHA256SUMS"}
	switch tool {
	case Terraform:
		// Releases from before April 2021 have the present key's signature only under its id.
		r.dir, r.signatures = "terraform/"+v.String(), []string{r.sums + ".sig", r.sums + ".72D7468F.sig"}
	case Tofu:
		r.signatures = []string{r.sums + ".gpgsig"}
	case Terragrunt:
		r.artifact, r.sums = "terragrunt_"+platform, "SHA256SUMS"
	}
	return r
}
